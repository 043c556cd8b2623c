// Times copies into a tensor. What it prints under `vxtrace record`, less what it prints alone, is
// the cost of recording a call. Each copy has new data, so that all of it is stored.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>

#include "tim/vx/context.h"
#include "tim/vx/graph.h"
#include "tim/vx/tensor.h"

using namespace tim::vx;

int main() {
  const auto context = Context::Create();
  const auto graph = context->CreateGraph();
  for (const uint32_t side : {8, 384, 2496}) {
    const auto tensor = graph->CreateTensor({DataType::UINT8, {side, side}, INPUT});
    std::vector<char> frame(side * side);
    std::vector<double> times(std::min<size_t>(50000, (300 << 20) / frame.size()));
    double total = 0;
    for (size_t number = 0; number < times.size(); ++number) {
      std::memcpy(&frame[0], &number, sizeof number);
      const auto start = std::chrono::steady_clock::now();
      tensor->CopyDataToTensor(frame.data());
      const auto time = std::chrono::steady_clock::now() - start;
      total += times[number] = std::chrono::duration<double, std::micro>(time).count();
    }
    std::sort(times.begin(), times.end());
    std::printf("%8zu bytes: median %9.2f us, mean %9.2f us\n", frame.size(),
                times[times.size() / 2], total / times.size());
  }
}

// Runs the trace_log.cc of the working folder as TIM-VX's own replay harness does, and saves the
// first graph's output as last.bin.

#include <fstream>
#include <vector>

#include "tim/vx/context.h"
#include "tim/vx/graph.h"
#include "tim/vx/ops.h"
#include "tim/vx/tensor.h"

namespace trace {

struct Replayer {
  template <class T>
  static std::vector<T> get_vector(uint32_t offset, size_t count) {
    std::vector<T> values(count);
    std::ifstream("trace_bin.bin").seekg(offset).read(reinterpret_cast<char*>(values.data()), count * sizeof(T));
    return values;
  }
};

}  // namespace trace

int main() {
#include "trace_log.cc"
  auto output = graph_0->OutputsTensor().at(0);
  std::vector<char> bytes(output->GetSpec().GetByteSize());
  if (!output->CopyDataFromTensor(bytes.data())) return 1;
  std::ofstream("last.bin").write(bytes.data(), bytes.size());
}

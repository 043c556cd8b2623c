// Runs one graph on as many frames as its first argument says. With a second it then aborts.
#include <cstdlib>
#include <vector>

#include "tim/vx/context.h"
#include "tim/vx/graph.h"
#include "tim/vx/ops/activations.h"

using namespace tim::vx;

int main(int count, char** arguments) {
  auto context = Context::Create();
  auto graph = context->CreateGraph();
  Quantization steps(QuantType::ASYMMETRIC, 1.0f, 20);
  auto input = graph->CreateTensor({DataType::UINT8, {64, 1}, INPUT, steps});
  auto output = graph->CreateTensor({DataType::UINT8, {64, 1}, OUTPUT, steps});
  graph->CreateOperation<ops::Relu>()->BindInput(input).BindOutput(output);
  for (int run = 0; run < std::atoi(arguments[1]); ++run) {
    std::vector<uint8_t> frame(64, run);
    if (!input->CopyDataToTensor(frame.data()) || !graph->Run()) return 1;
    output->CopyDataFromTensor(frame.data());
  }
  if (count > 2) std::abort();
}

// Programs that use TIM-VX as applications do. Each prints what it computes.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <mutex>
#include <thread>

#include "tim/transform/layout_inference.h"
#include "tim/vx/context.h"
#include "tim/vx/graph.h"
#include "tim/vx/ops/activations.h"
#include "tim/vx/ops/conv2d.h"
#include "tim/vx/ops/nbg.h"
#include "tim/vx/ops/pool2d.h"
#include "tim/vx/ops/unstack.h"

using namespace tim::vx;
using Pair = std::array<uint32_t, 2>;

namespace {

constexpr size_t kSize = 64;

TensorSpec Bytes(const ShapeType& shape, TensorAttribute attribute, float scale = 1) {
  return {DataType::UINT8, shape, attribute, Quantization(QuantType::ASYMMETRIC, scale, 128)};
}

void Fill(void* memory, size_t size, uint32_t seed) {
  for (size_t i = 0; i < size; ++i) {
    seed = seed * 1664525 + 1013904223;
    static_cast<uint8_t*>(memory)[i] = seed >> 24;
  }
}

void Print(const void* memory, size_t size) {
  std::printf("result");
  for (size_t i = 0; i < size; ++i) std::printf(" %d", static_cast<const uint8_t*>(memory)[i]);
  std::printf("\n");
}

struct OneOperation {
  explicit OneOperation(void* input_memory = nullptr, void* output_memory = nullptr)
      : input(graph->CreateIOTensor(Bytes({kSize, 1}, INPUT), input_memory)),
        output(graph->CreateIOTensor(Bytes({kSize, 1}, OUTPUT), output_memory)) {}

  template <class Op, class... Arguments>
  void Add(Arguments... arguments) {
    graph->CreateOperation<Op>(arguments...)->BindInput(input).BindOutput(output);
  }

  bool Run(uint32_t seed) {
    uint8_t data[kSize];
    Fill(data, kSize, seed);
    if (!input->CopyDataToTensor(data) || !graph->Run()) return false;
    output->CopyDataFromTensor(data);
    Print(data, kSize);
    return true;
  }

  std::shared_ptr<Context> context = Context::Create();
  std::shared_ptr<Graph> graph = context->CreateGraph();
  std::shared_ptr<Tensor> input, output;
};

// An operation of the application's own. Kind 0 is the driver's addition.
struct Sharpen : BuiltinOp {
  explicit Sharpen(Graph* graph) : BuiltinOp(graph, 0) {}
  std::shared_ptr<Operation> Clone(std::shared_ptr<Graph>&) const override { return nullptr; }
};

struct Fatal : ops::Relu {
  using Relu::Relu;
  void OnBindInputPostProc(const std::shared_ptr<Tensor>&, int32_t) override { raise(SIGKILL); }
};

}  // namespace

extern "C" {

int plain() {
  OneOperation relu;
  relu.Add<ops::Relu>();
  return relu.Run(1) ? 7 : 1;
}

// An NHWC graph, put through LayoutInference, and 20 frames through mapped tensors.
int frames() {
  auto context = Context::Create();
  auto graph = context->CreateGraph();
  uint8_t weights[3 * 3 * 3 * 4];
  Fill(weights, sizeof weights, 99);
  const int32_t bias[] = {900, -700, 0, 4000};
  const Quantization product(QuantType::ASYMMETRIC, 0.125f, 0);
  auto input = graph->CreateTensor(Bytes({3, 10, 6, 1}, INPUT, 0.5f));
  auto middle = graph->CreateTensor(Bytes({4, 8, 4, 1}, TRANSIENT, 80));
  auto output = graph->CreateTensor(Bytes({4, 4, 2, 1}, OUTPUT, 80));
  graph
      ->CreateOperation<ops::Conv2d>(PadType::VALID, Pair{1, 1}, Pair{1, 1}, 0, DataLayout::CWHN,
                                     DataLayout::IcWHOc)
      ->BindInputs({input, graph->CreateTensor(Bytes({3, 3, 3, 4}, CONSTANT, 0.25f), weights),
                    graph->CreateTensor({DataType::INT32, {4}, CONSTANT, product}, bias)})
      .BindOutput(middle);
  graph
      ->CreateOperation<ops::Pool2d>(PoolType::MAX, PadType::VALID, Pair{2, 2}, Pair{2, 2},
                                     RoundType::FLOOR, DataLayout::CWHN)
      ->BindInput(middle)
      .BindOutput(output);

  auto inferred = tim::transform::LayoutInference(graph, context);
  if (!inferred.first->Compile()) return 1;
  void* const pixels = inferred.second[input]->map();
  for (uint32_t frame = 0; frame < 20; ++frame) {
    Fill(pixels, 3 * 10 * 6, frame);
    inferred.second[input]->FlushCacheForHandle();
    if (!inferred.first->Run()) return 1;
    Print(inferred.second[output]->map(true), 4 * 4 * 2);
    inferred.second[output]->unmap();
  }
  return 0;
}

// Four runs: from the application's buffer, a flushed one, a swapped one, and the last output.
int buffers() {
  alignas(64) static uint8_t first[kSize], second[kSize], result[kSize];
  Fill(first, kSize, 1);
  OneOperation relu(first, result);
  relu.Add<ops::LeakyRelu>(0.5f);
  const auto run = [&](const void* where) {
    relu.graph->Run();
    relu.output->InvalidateCacheForHandle();
    Print(where, kSize);
  };
  run(result);
  Fill(first, kSize, 2);
  relu.input->FlushCacheForHandle();
  run(result);
  void* old = nullptr;
  Fill(second, kSize, 3);
  relu.input->SwapHandle(second, false, &old);
  run(result);
  relu.input->SwapHandle(relu.output);
  run(second);
  return 0;
}

int unflushed() {
  alignas(64) static uint8_t memory[kSize];
  OneOperation relu(memory);
  relu.Add<ops::Relu>();
  relu.graph->Run();
  Fill(memory, kSize, 1);
  return !relu.graph->Run();
}

// Two threads, with a child that is forked between their work and the parent's.
int threads() {
  std::mutex driver;
  const auto work = [&](uint32_t seed) {
    std::lock_guard<std::mutex> lock(driver);
    OneOperation relu;
    relu.Add<ops::Relu>();
    relu.Run(seed);
  };
  const auto context = Context::Create();
  std::thread one(work, 1), other(work, 2);
  one.join();
  other.join();
  std::fflush(stdout);
  if (fork() == 0) _exit(0);
  wait(nullptr);
  work(3);
  return 0;
}

// Compiles a binary and runs it, unless the file of an earlier process is there to run.
int binary() {
  std::ifstream cache("cache.nb", std::ios::binary);
  std::vector<char> bytes(std::istreambuf_iterator<char>(cache), {});
  if (bytes.empty()) {
    OneOperation relu;
    relu.Add<ops::Relu>();
    size_t size = 0;
    relu.graph->CompileToBinary(nullptr, &size);
    bytes.resize(size);
    relu.graph->CompileToBinary(bytes.data(), &size);
    std::ofstream("cache.nb", std::ios::binary).write(bytes.data(), size);
  }
  OneOperation loaded;
  loaded.Add<ops::NBG>(bytes.data(), 1, 1);
  return !loaded.Run(1);
}

int custom() {
  OneOperation().Add<Sharpen>();
  return 0;
}

int crash() {
  OneOperation unstack;
  unstack.Add<ops::Unstack>(-1, 1);
  return unstack.Run(1);
}

int bad_pointer() { return OneOperation().input->CopyDataToTensor(reinterpret_cast<void*>(8)); }

int killed() {
  OneOperation().Add<Fatal>();
  return 0;
}

// LayoutInference takes it for granted that an operation has an output.
int layout_crash() {
  OneOperation relu;
  relu.graph->CreateOperation<ops::Relu>()->BindInput(relu.input);
  tim::transform::LayoutInference(relu.graph, relu.context);
  return 0;
}

}  // extern "C"

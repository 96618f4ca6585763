// A program of its own, because it replaces operator new.
#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

#include "tests/support/layers.h"
#include "tests/support/model_calls.h"

namespace {
thread_local int64_t allocations = 0;
}  // namespace

// The array and nothrow forms call these.
void* operator new(size_t size, std::align_val_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(static_cast<size_t>(alignment), sizeof(void*)), size) != 0) {
    throw std::bad_alloc();
  }
  return memory;
}
void* operator new(size_t size) {
  return operator new (size, std::align_val_t{alignof(std::max_align_t)});
}
void* operator new(size_t size, const std::nothrow_t&) noexcept { return operator new(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }

namespace runnel {
namespace {

TEST(AllocationTest, SteadyRunAllocatesNothing) {
  OnnxBuilder tokens;
  const std::string ids = tokens.Input("ids", {2, kAnySize}, DataType::kInt64);
  const std::string x =
      tokens.Node("Gather", {tokens.Weights({3, kWidth}), tokens.Node("Transpose", {ids})});
  tokens.Output("y", AddLayer(tokens, "LSTM", AddTimeConv(tokens, x, {{"pads", Sizes{2, 0}}})).y);
  const std::shared_ptr<const Model> models[] = {LoadOrThrow(SequenceGru()), LoadOrThrow(tokens)};

  constexpr int kStreams = 50;
  std::vector<StreamState> states(kStreams);
  std::vector<ChunkCall> calls;
  std::vector<Job> jobs;
  for (int i = 0; i < kStreams; ++i) {
    const int64_t steps = 1 + 7 * i;
    const Tensor input =
        i % 2 == 0 ? NoiseTensor({steps, 1, kWidth})
                   : MakeTensor({2, steps}, std::vector<float>(2 * steps), DataType::kInt64);
    states[i] = models[i % 2]->NewState();
    jobs.push_back(calls.emplace_back(*models[i % 2], Tensors{input}, states[i]).job());
  }
  const Tensors known = {NoiseTensor({15, 1, kWidth})};
  const std::vector<TensorView> views = ViewsOf(known);
  Runner runner;
  const auto run = [&] {
    const int64_t before = allocations;
    runner.Run(jobs);
    runner.Run(std::span(jobs).first(1));
    EXPECT_TRUE((*models[0]->Prepare(views))->Fits(views));
    return allocations - before;
  };
  EXPECT_GT(run(), 0);
  EXPECT_EQ(run(), 0);
  for (const Job& job : jobs) EXPECT_TRUE(job.status.ok());
}

}  // namespace
}  // namespace runnel

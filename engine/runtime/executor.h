// Runs one plan for many streams.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/kernels/buffer.h"
#include "engine/model_info.h"

namespace runnel {

struct Plan;

struct Fault {
  enum class Kind : uint8_t {
    kNone,
    kInput,  // `index`, among the inputs that are not state, holds a NaN or an infinity.
    kState,  // The new value of state binding `index` would.
    kCheck,  // See `message`.
  };
  Kind kind = Kind::kNone;
  int index = 0;
  // Lives as long as the plan.
  const std::string* message = nullptr;
};

// One chunk of one stream, as words: see datum.h.
struct StreamData {
  // For the program's inputs and outputs that are not state, in the program's order. An input that
  // the program never reads may be null.
  const void* const* inputs;
  void* const* outputs;
  // Left as it was on a fault.
  float* state;
  Fault fault;
};

// Belongs to one thread. Allocates only when a plan needs more memory than any before it.
class Executor {
 public:
  // Flushes denormals meanwhile.
  void Run(const Plan& plan, std::span<StreamData> streams);
  // For chunks of one stream, whose state has `state_size` words. As if they ran one by one, but
  // the steps that need not wait for the chunk before are taken for many at once.
  void RunSeries(const Plan& plan, std::span<StreamData> chunks, size_t state_size);
  // Runs many times over, advancing the streams' state, and returns each step with its time.
  std::vector<StepInfo> Profile(const Plan& plan, std::span<StreamData> streams);

 private:
  class BatchRun;

  Buffer arena_;
  bool backwards_ = false;
  // As it was before the chunks of a series that are under way.
  std::vector<float> saved_state_;
  // For subprograms, which run while this one's arena is in use.
  std::unique_ptr<Executor> inner_;
};

// The steps that a batch of `streams` takes.
std::vector<StepInfo> DescribeSteps(const Plan& plan, int streams);

}  // namespace runnel

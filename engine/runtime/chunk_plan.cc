#include "engine/runtime/chunk_plan.h"

#include <algorithm>

#include "engine/runtime/example_values.h"
#include "engine/runtime/executor.h"

namespace runnel {
namespace {

std::vector<StepInfo> Profile(const ChunkPlanImpl& chunk_plan, const PlanRun& run, int streams) {
  // Each stream has memory of its own, as it would in a server.
  struct Memory {
    std::vector<std::vector<float>> tensors;
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    StreamState state;
  };
  std::vector<Memory> memories(streams);
  std::vector<StreamData> data;
  for (Memory& memory : memories) {
    for (const int input : run.bound->inputs) {
      const TensorLayout& layout = chunk_plan.inputs[input];
      const std::vector<float> values = ExampleValues(layout.type, layout.Elements(run.grains));
      memory.inputs.push_back(
          memory.tensors.emplace_back(FloatsToWords(values, layout.type)).data());
    }
    for (const TensorLayout& layout : chunk_plan.outputs) {
      memory.outputs.push_back(memory.tensors.emplace_back(layout.Words(run.grains)).data());
    }
    memory.state = chunk_plan.model->initial_state;
    data.push_back({memory.inputs.data(), memory.outputs.data(), memory.state.data()});
  }
  return Executor().Profile(*run.bound->plan, data);
}

}  // namespace

WorkingMemory ChunkPlanImpl::working_memory() const {
  WorkingMemory bytes;
  for (const PlanRun& run : runs) {
    bytes.for_batch = std::max(bytes.for_batch, ArenaBytes(*run.bound->plan));
  }
  // Tensors that are staged, and the state that is put back if a later run fails.
  const int64_t grains = runs.empty() ? 0 : runs.front().grains;
  int64_t floats = is_plain ? 0 : model->info.state_size;
  for (const auto* layouts : {&inputs, &outputs}) {
    for (const TensorLayout& layout : *layouts) {
      if (!layout.IsFloatRun()) floats += layout.Words(grains);
    }
  }
  bytes.for_each_job = floats * int64_t{sizeof(float)};
  return bytes;
}

std::vector<StepInfo> ChunkPlanImpl::Steps(int streams, bool timed) const {
  std::vector<StepInfo> all;
  for (const PlanRun& run : runs) {
    for (StepInfo& step :
         timed ? Profile(*this, run, streams) : DescribeSteps(*run.bound->plan, streams)) {
      step.multiply_adds *= run.repeats;
      step.microseconds *= static_cast<double>(run.repeats);
      all.push_back(std::move(step));
    }
  }
  return all;
}

}  // namespace runnel

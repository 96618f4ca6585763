#include "engine/runtime/itinerary.h"

#include <algorithm>

#include "engine/runtime/example_values.h"
#include "engine/runtime/executor.h"

namespace runnel {
namespace {

std::vector<StepInfo> Profile(const Itinerary& itinerary, const Leg& leg, int streams) {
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
    for (const int input : leg.executable->inputs) {
      const TensorLayout& layout = itinerary.inputs[input];
      const std::vector<float> values = ExampleValues(layout.type, layout.Elements(leg.grains));
      memory.inputs.push_back(
          memory.tensors.emplace_back(FloatsToWords(values, layout.type)).data());
    }
    for (const TensorLayout& layout : itinerary.outputs) {
      memory.outputs.push_back(memory.tensors.emplace_back(layout.Words(leg.grains)).data());
    }
    memory.state = itinerary.model->initial_state;
    data.push_back({memory.inputs.data(), memory.outputs.data(), memory.state.data()});
  }
  return Executor().Profile(*leg.executable->plan, data);
}

}  // namespace

WorkingMemory Itinerary::working_memory() const {
  WorkingMemory bytes;
  for (const Leg& leg : legs) {
    bytes.for_batch = std::max(bytes.for_batch, ArenaBytes(*leg.executable->plan));
  }
  // Tensors that are staged, and the state that is put back if a later part fails.
  const int64_t grains = legs.empty() ? 0 : legs.front().grains;
  int64_t floats = is_plain ? 0 : model->info.state_size;
  for (const auto* layouts : {&inputs, &outputs}) {
    for (const TensorLayout& layout : *layouts) {
      if (!layout.IsFloatRun()) floats += layout.Words(grains);
    }
  }
  bytes.for_each_job = floats * int64_t{sizeof(float)};
  return bytes;
}

std::vector<StepInfo> Itinerary::Steps(int streams, bool timed) const {
  std::vector<StepInfo> all;
  for (const Leg& leg : legs) {
    for (StepInfo& step :
         timed ? Profile(*this, leg, streams) : DescribeSteps(*leg.executable->plan, streams)) {
      step.multiply_adds *= leg.repeats;
      step.microseconds *= static_cast<double>(leg.repeats);
      all.push_back(std::move(step));
    }
  }
  return all;
}

}  // namespace runnel

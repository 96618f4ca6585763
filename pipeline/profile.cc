#include "pipeline/profile.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "pipeline/stages/stage.h"
#include "pipeline/stream_batch.h"

namespace runnel {
namespace {

constexpr int kTimedSeconds = 8;

absl::StatusOr<std::vector<std::chrono::nanoseconds>> TimeStages(const ServedModel& pipeline,
                                                                 int streams) {
  const Shape shape = {pipeline.sample_rate, pipeline.framed_inputs.front().channels};
  std::vector<float> noise(ElementCount(shape));
  std::mt19937 random;
  std::ranges::generate(noise, [&] { return std::normal_distribution<float>(0, 0.1F)(random); });
  const NamedTensor input = {"", {DataType::kFloat32, shape, std::as_bytes(std::span(noise))}};
  std::vector<StreamMemory> memories(streams, *NewMemory(pipeline, 0, {}));
  std::vector<StreamChunk> chunks;
  chunks.reserve(streams);
  for (StreamMemory& memory : memories) {
    chunks.push_back({.model = &pipeline, .memory = &memory, .chunk = {.inputs = {&input, 1}}});
  }
  StreamBatch batch;
  batch.Run(chunks);
  std::vector<std::chrono::nanoseconds> times(pipeline.stages->described.size());
  for (int second = 0; second < kTimedSeconds && chunks.front().status.ok(); ++second) {
    batch.RunTimed(chunks, times);
  }
  if (!chunks.front().status.ok()) return chunks.front().status;
  return times;
}

}  // namespace

absl::StatusOr<std::vector<StageProfile>> ProfileOf(const ServedModel& pipeline, int streams,
                                                    bool timed) {
  const StageGraph& graph = *pipeline.stages;
  std::vector<StageProfile> profile;
  for (size_t i = 0; i < graph.described.size(); ++i) {
    StageProfile& stage = profile.emplace_back(StageProfile{.name = graph.described[i].name});
    for (const auto& plan : graph.plans[i]) {
      const std::vector<StepInfo> steps = plan->Steps(streams, timed);
      stage.steps.insert(stage.steps.end(), steps.begin(), steps.end());
    }
  }
  if (!timed) return profile;
  const auto times = TimeStages(pipeline, streams);
  if (!times.ok()) return times.status();
  for (size_t i = 0; i < profile.size(); ++i) {
    profile[i].microseconds =
        std::chrono::duration<double, std::micro>((*times)[i]).count() / kTimedSeconds / streams;
  }
  return profile;
}

}  // namespace runnel

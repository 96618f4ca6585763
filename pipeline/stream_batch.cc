#include "pipeline/stream_batch.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "pipeline/chunk_task.h"

namespace runnel {

struct StreamBatch::Workspace {
  struct Place {
    ChunkTask task;
    // The last chunk's in this place, which the next most likely fits.
    std::weak_ptr<const Model> model;
    std::shared_ptr<const ChunkPlan> plan;
  };

  static absl::Status Begin(const StreamChunk& chunk, bool timed, Place& place);
  void Run(std::span<StreamChunk> chunks, bool timed);

  Runner runner;
  std::vector<Place> places;
  std::vector<size_t> running;
  std::vector<Job> jobs;
};

absl::Status StreamBatch::Workspace::Begin(const StreamChunk& chunk, bool timed, Place& place) {
  absl::Status status = place.task.Begin(*chunk.model, *chunk.memory, chunk.chunk);
  if (!status.ok() || place.task.done()) return status;
  if (chunk.model->is_pipeline()) return place.task.Reserve(nullptr, INT64_MAX, timed);
  const std::shared_ptr<const Model>& model = chunk.model->model;
  if (place.model.lock() != model || !place.plan->Fits(place.task.inputs())) {
    auto plan = model->Prepare(place.task.inputs());
    if (!plan.ok()) return plan.status();
    place.model = model;
    place.plan = *std::move(plan);
  }
  return place.task.Reserve(place.plan.get(), INT64_MAX);
}

void StreamBatch::Workspace::Run(std::span<StreamChunk> chunks, bool timed) {
  using Clock = std::chrono::steady_clock;
  if (places.size() < chunks.size()) places.resize(chunks.size());
  running.clear();
  for (size_t i = 0; i < chunks.size(); ++i) {
    places[i].task.set_alone(chunks.size() == 1);
    chunks[i].status = Begin(chunks[i], timed, places[i]);
    if (chunks[i].status.ok() && !places[i].task.done()) running.push_back(i);
  }
  while (!running.empty()) {
    jobs.clear();
    for (const size_t i : running) places[i].task.AddJobs(jobs);
    const Clock::time_point started = timed ? Clock::now() : Clock::time_point();
    runner.Run(jobs);
    FinishedJobs finished(jobs, timed ? Clock::now() - started : Clock::duration());
    std::erase_if(running, [&](size_t i) {
      ChunkTask& task = places[i].task;
      chunks[i].status = finished.Advance(task);
      return !chunks[i].status.ok() || task.done();
    });
  }
  for (size_t i = 0; i < chunks.size(); ++i) {
    StreamChunk& chunk = chunks[i];
    ChunkTask& task = places[i].task;
    chunk.position = chunk.memory->position;
    if (chunk.status.ok()) chunk.status = task.Commit();
    chunk.count = chunk.status.ok() ? task.count() : 0;
    chunk.outputs = chunk.count > 0 ? task.outputs() : std::span<const TensorView>();
  }
}

StreamBatch::StreamBatch() : workspace_(std::make_unique<Workspace>()) {}
StreamBatch::~StreamBatch() = default;

void StreamBatch::Run(std::span<StreamChunk> chunks) { workspace_->Run(chunks, /*timed=*/false); }

void StreamBatch::RunTimed(std::span<StreamChunk> chunks,
                           std::span<std::chrono::nanoseconds> times) {
  workspace_->Run(chunks, /*timed=*/true);
  for (size_t i = 0; i < chunks.size(); ++i) {
    std::ranges::transform(workspace_->places[i].task.stage_times(), times, times.begin(),
                           std::plus());
  }
}

}  // namespace runnel

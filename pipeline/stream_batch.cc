#include "pipeline/stream_batch.h"

#include <vector>

#include "pipeline/chunk_task.h"
#include "pipeline/sample_rate.h"

namespace runnel {

struct StreamBatch::Workspace {
  struct Place {
    ChunkTask task;
    // The last chunk's in this place, which the next most likely fits.
    std::weak_ptr<const Model> model;
    std::shared_ptr<const ChunkPlan> plan;
  };

  static absl::Status Begin(const StreamChunk& chunk, Place& place) {
    absl::Status status =
        CheckSampleRate(*chunk.model, chunk.chunk.sample_rate, chunk.chunk.encoding);
    if (status.ok()) status = place.task.Begin(*chunk.model, *chunk.memory, chunk.chunk);
    if (!status.ok() || place.task.done()) return status;
    const std::shared_ptr<const Model>& model = chunk.model->model;
    if (place.model.lock() != model || !place.plan->Fits(place.task.inputs())) {
      auto plan = model->Prepare(place.task.inputs());
      if (!plan.ok()) return plan.status();
      place.model = model;
      place.plan = *std::move(plan);
    }
    return place.task.Reserve(*place.plan, INT64_MAX);
  }

  Runner runner;
  std::vector<Place> places;
  std::vector<size_t> running;
  std::vector<Job> jobs;
};

StreamBatch::StreamBatch() : workspace_(std::make_unique<Workspace>()) {}
StreamBatch::~StreamBatch() = default;

void StreamBatch::Run(std::span<StreamChunk> chunks) {
  auto& [runner, places, running, jobs] = *workspace_;
  if (places.size() < chunks.size()) places.resize(chunks.size());
  running.clear();
  for (size_t i = 0; i < chunks.size(); ++i) {
    chunks[i].status = Workspace::Begin(chunks[i], places[i]);
    if (chunks[i].status.ok() && !places[i].task.done()) running.push_back(i);
  }
  while (!running.empty()) {
    jobs.clear();
    for (const size_t i : running) jobs.push_back(places[i].task.NextJob());
    runner.Run(jobs);
    size_t kept = 0;
    for (size_t job = 0; job < jobs.size(); ++job) {
      const size_t i = running[job];
      chunks[i].status = jobs[job].status;
      if (!chunks[i].status.ok()) continue;
      places[i].task.Advance();
      if (!places[i].task.done()) running[kept++] = i;
    }
    running.resize(kept);
  }
  for (size_t i = 0; i < chunks.size(); ++i) {
    StreamChunk& chunk = chunks[i];
    ChunkTask& task = places[i].task;
    if (chunk.status.ok()) chunk.status = task.Commit();
    chunk.count = chunk.status.ok() ? task.count() : 0;
    chunk.position = task.position();
    chunk.outputs = chunk.count > 0 ? task.outputs() : std::span<const TensorView>();
  }
}

}  // namespace runnel

#include "pipeline/stages/flow.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "pipeline/inputs.h"

namespace runnel {

void StageGraph::CountAfter(uint64_t samples, Counts& counts) const {
  counts.items.assign(signals.size(), 0);
  counts.held.assign(buffers.size(), 0);
  counts.items[0] = static_cast<int64_t>(std::min<uint64_t>(samples, kMostSamples));
  for (const Node& node : nodes) node.stage->Count(counts);
}

void Flow::Begin(const StageGraph& graph, StreamMemory& memory, const ChunkPlan* plan, bool timed) {
  graph_ = &graph;
  memory_ = &memory;
  plan_ = plan;
  in_place_ = false;
  job_count_ = 0;
  graph.CountAfter(memory.position, counts_);
  signals_.resize(graph.signals.size());
  for (size_t i = 0; i < signals_.size(); ++i) signals_[i] = {.first = counts_.items[i]};
  if (storage_.size() < signals_.size()) storage_.resize(signals_.size());
  const auto forget = [](std::vector<Copy>& copies, size_t count) {
    copies.resize(count);
    for (Copy& copy : copies) copy.made = false;
  };
  forget(buffers_, graph.buffers.size());
  forget(overlaps_, graph.overlaps.size());
  forget(blocks_, graph.blocks.size());
  released_.assign(buffers_.size(), 0);
  times_.assign(timed ? graph.described.size() : 0, {});
}

void Flow::EndSlice() {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    std::vector<float>& values = buffers_[i].values;
    values.erase(values.begin(), values.begin() + std::exchange(released_[i], 0));
  }
}

void Flow::StartSlice(bool closes) {
  EndSlice();
  for (Signal& signal : signals_) signal = {.first = signal.first + signal.count};
  closes_ = closes;
  node_ = 0;
  notes_.next = notes_.asked = 0;
}

absl::Status Flow::Run() {
  using Clock = std::chrono::steady_clock;
  job_count_ = 0;
  job_inputs_.clear();
  job_outputs_.clear();
  Clock::time_point since = times_.empty() ? Clock::time_point() : Clock::now();
  for (; node_ < graph_->nodes.size(); ++node_) {
    const StageGraph::Node& node = graph_->nodes[node_];
    absl::Status status = node.stage->Run(*this);
    if (!times_.empty()) {
      const Clock::time_point now = Clock::now();
      times_[node.described] += now - std::exchange(since, now);
    }
    if (!status.ok() || job_count_ > 0) return status;
    notes_.next = notes_.asked = 0;
  }
  return absl::OkStatus();
}

Flow::Tensors Flow::Ask(const ChunkPlan& plan, size_t inputs, size_t outputs, StreamState* state) {
  job_plan_ = &plan;
  job_state_ = state;
  ++job_count_;
  job_inputs_.resize(job_inputs_.size() + inputs);
  job_outputs_.resize(job_outputs_.size() + outputs);
  return {std::span(job_inputs_).last(inputs), std::span(job_outputs_).last(outputs)};
}

void Flow::AddJobs(std::vector<Job>& jobs) {
  const size_t inputs = job_inputs_.size() / job_count_;
  const size_t outputs = job_outputs_.size() / job_count_;
  for (int64_t i = 0; i < job_count_; ++i) {
    jobs.push_back({.plan = job_plan_,
                    .inputs = std::span(job_inputs_).subspan(i * inputs, inputs),
                    .outputs = std::span(job_outputs_).subspan(i * outputs, outputs),
                    .state = job_state_});
  }
}

void Flow::AddJobTime(std::chrono::nanoseconds time) {
  if (!times_.empty()) times_[stage_in_hand()] += time;
}

std::byte* Flow::Emit(SignalId id, int64_t count, int64_t item_bytes) {
  Signal& signal = signals_[id];
  std::vector<std::byte>& storage = storage_[id];
  const int64_t before = signal.count * item_bytes;
  signal.count += count;
  if (std::ssize(storage) < signal.count * item_bytes) storage.resize(signal.count * item_bytes);
  signal.data = storage.data();
  signal.stride = item_bytes;
  return storage.data() + before;
}

float* Flow::EmitFloats(SignalId id, int64_t count, int64_t width) {
  return reinterpret_cast<float*>(Emit(id, count, width * int64_t{sizeof(float)}));
}

std::vector<float>& Flow::Copied(Copy& copy, std::span<const float> original) {
  if (!std::exchange(copy.made, true)) copy.values.assign(original.begin(), original.end());
  return copy.values;
}

std::vector<float>& Flow::Hold(size_t buffer, const Signal& from, int64_t width) {
  std::vector<float>& values = Copied(buffers_[buffer], memory_->samples[buffer]);
  const int64_t run = from.stride == width * int64_t{sizeof(float)} ? from.count : 1;
  for (int64_t i = 0; i < from.count; i += run) {
    values.insert(values.end(), from.floats(i), from.floats(i) + run * width);
  }
  return values;
}

std::vector<float>& Flow::overlap(size_t index) {
  return Copied(overlaps_[index], memory_->overlaps[index]);
}

StreamState& Flow::state(size_t block) {
  if (in_place_) return memory_->state;
  const StateBlock& spec = graph_->blocks[block];
  return Copied(blocks_[block],
                std::span(memory_->state).subspan(spec.offset, spec.initial.size()));
}

absl::Status Flow::Commit() {
  EndSlice();
  for (size_t i = 0; i < buffers_.size(); ++i) {
    // No checkpoint could hold it, and every later window would fail.
    if (!buffers_[i].made || in_place_ || AllFinite(buffers_[i].values)) continue;
    return absl::InvalidArgumentError(absl::StrCat("this chunk would leave NaN or infinity in ",
                                                   Quoted(graph_->buffers[i].name)));
  }
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].made) memory_->samples[i] = buffers_[i].values;
  }
  for (size_t i = 0; i < overlaps_.size(); ++i) {
    if (overlaps_[i].made) memory_->overlaps[i] = overlaps_[i].values;
  }
  for (size_t i = 0; i < blocks_.size(); ++i) {
    if (!blocks_[i].made) continue;
    std::ranges::copy(blocks_[i].values, memory_->state.begin() + graph_->blocks[i].offset);
  }
  return absl::OkStatus();
}

int64_t Flow::bytes() const {
  size_t bytes = notes_.bytes.capacity() + notes_.floats.capacity() * sizeof(float);
  for (const std::vector<std::byte>& storage : storage_) bytes += storage.capacity();
  for (const std::vector<Copy>* copies : {&buffers_, &overlaps_, &blocks_}) {
    for (const Copy& copy : *copies) bytes += copy.values.capacity() * sizeof(float);
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace runnel

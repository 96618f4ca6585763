#include "python/local_stream.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "pipeline/checkpoint.h"
#include "pipeline/named_state.h"
#include "pipeline/stream_start.h"
#include "python/arrays.h"

namespace runnel::python {
namespace {

EncodedChunks NamedTensors(nb::handle encoded) {
  EncodedChunks chunks;
  chunks.Add(encoded);
  return chunks;
}

}  // namespace

LocalStream::LocalStream(LoadedModel& model, nb::handle initial_state, std::optional<uint64_t> seed,
                         const nb::bytes& checkpoint, int64_t sample_rate, int64_t channels)
    : model_(model), sample_rate_(sample_rate), channels_(channels) {
  const std::shared_ptr<const ServedModel> served = model.served();
  const EncodedChunks state = NamedTensors(initial_state);
  const StreamStart start{.initial_state = state[0].inputs,
                          .seed = seed,
                          .checkpoint = {checkpoint.c_str(), checkpoint.size()}};
  Compute([&] { return CheckAudioFormat(*served, sample_rate, channels); });
  memory_ = Compute([&] { return StartingMemory(*served, start); });
}

nb::object LocalStream::Send(nb::handle chunk, bool pads) {
  const Workspaces::Lease workspace = model_.workspaces().Take();
  workspace->streams.push_back(this);
  workspace->encoded.Add(chunk);
  RunChunks(model_, *workspace, pads);
  const StreamChunk& ran = workspace->chunks[0];
  if (!ran.status.ok()) Raise(ErrorFor(ran.status));
  return model_.results().Make(ran, workspace->updates[0]);
}

nb::tuple LocalStream::SendAll(LoadedModel& model, const nb::list& streams, nb::handle chunks) {
  const Workspaces::Lease workspace = model.workspaces().Take();
  for (const nb::handle item : streams) {
    auto& stream = nb::cast<LocalStream&>(item);
    if (&stream.model_ != &model) {
      Raise(ErrorFor(absl::InvalidArgumentError("a stream belongs to another model")));
    }
    workspace->streams.push_back(&stream);
  }
  if (nb::isinstance<nb::list>(chunks)) {
    for (const nb::handle chunk : nb::borrow<nb::list>(chunks)) workspace->encoded.Add(chunk);
  } else {
    workspace->encoded.Add(chunks, streams.size());
  }
  if (workspace->encoded.size() != streams.size()) throw nb::value_error("expected a chunk each");
  RunChunks(model, *workspace, /*pads=*/false);

  nb::list outcomes;
  bool failed = false;
  for (size_t i = 0; i < workspace->chunks.size(); ++i) {
    const StreamChunk& ran = workspace->chunks[i];
    failed |= !ran.status.ok();
    outcomes.append(ran.status.ok() ? nb::object(model.results().Make(ran, workspace->updates[i]))
                                    : ErrorFor(ran.status));
  }
  return nb::make_tuple(outcomes, failed);
}

void LocalStream::RunChunks(LoadedModel& model, Workspace& workspace, bool pads) {
  const std::shared_ptr<const ServedModel> served = model.served();
  workspace.chunks.clear();
  workspace.mutexes.clear();
  for (LocalStream* stream : workspace.streams) {
    Chunk chunk = workspace.encoded[workspace.chunks.size()];
    chunk.pads = pads;
    chunk.sample_rate = stream->sample_rate_;
    chunk.channels = stream->channels_;
    workspace.chunks.push_back({.model = served.get(), .memory = &stream->memory_, .chunk = chunk});
    workspace.mutexes.push_back(&stream->mutex_);
  }
  workspace.updates.assign(workspace.chunks.size(), std::nullopt);
  // Calls that share streams lock them in one order.
  std::ranges::sort(workspace.mutexes);
  if (std::ranges::adjacent_find(workspace.mutexes) != workspace.mutexes.end()) {
    Raise(ErrorFor(absl::InvalidArgumentError("a stream is given twice; expected each once")));
  }

  const WithoutGil released;
  for (std::mutex* mutex : workspace.mutexes) mutex->lock();
  const absl::Cleanup unlock = [&] {
    for (std::mutex* mutex : workspace.mutexes) mutex->unlock();
  };
  workspace.batch.Run(workspace.chunks);
  for (size_t i = 0; i < workspace.chunks.size(); ++i) {
    const StreamChunk& ran = workspace.chunks[i];
    ++ran.memory->next_sequence;
    if (ran.status.ok() && ran.count > 0) {
      workspace.updates[i] = std::exchange(ran.memory->untold_update, std::nullopt);
    }
  }
}

template <class Change>
auto LocalStream::Numbered(Change change) {
  const std::shared_ptr<const ServedModel> served = model_.served();
  return Compute([&] {
    const std::lock_guard lock(mutex_);
    ++memory_.next_sequence;
    return change(*served);
  });
}

void LocalStream::Reset(nb::handle initial_state) {
  const EncodedChunks state = NamedTensors(initial_state);
  Numbered([&](const ServedModel& model) { return ResetMemory(model, state[0].inputs, memory_); });
}

nb::dict LocalStream::State(const std::vector<std::string>& names) {
  const std::vector<std::string_view> wanted(names.begin(), names.end());
  nb::dict arrays;
  for (const auto& [name, tensor] :
       Numbered([&](const ServedModel& model) { return GetStates(model, wanted, memory_); })) {
    arrays[Text(name)] = ArrayOf(tensor.view());
  }
  return arrays;
}

void LocalStream::SetState(nb::handle state) {
  const EncodedChunks tensors = NamedTensors(state);
  Numbered([&](const ServedModel& model) { return SetStates(model, tensors[0].inputs, memory_); });
}

nb::bytes LocalStream::Checkpoint() {
  const std::shared_ptr<const ServedModel> served = model_.served();
  const std::string checkpoint = Compute([&]() -> absl::StatusOr<std::string> {
    const std::lock_guard lock(mutex_);
    return WriteCheckpoint(*served, memory_);
  });
  return nb::bytes(checkpoint.data(), checkpoint.size());
}

}  // namespace runnel::python

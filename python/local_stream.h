// A stream of a model in the Python process.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/stream_memory.h"
#include "python/interpreter.h"
#include "python/loaded_model.h"

namespace runnel::python {

// Safe to use from any thread. Chunks and state come as encoded_chunks.h says.
//
// It numbers its commands as a server does, so that the two write the same checkpoints. A refused
// command uses up its number, as a remote client's Skip does.
class LocalStream {
 public:
  // `model` must outlive it. `checkpoint` may be empty, and `sample_rate` and `channels` zero.
  LocalStream(LoadedModel& model, nb::handle initial_state, std::optional<uint64_t> seed,
              const nb::bytes& checkpoint, int64_t sample_rate, int64_t channels);

  nb::object Send(nb::handle chunk, bool pads);
  // Gives each stream's results, or its exception. `chunks` is a list with one for each stream, or
  // one chunk whose arrays hold theirs one after another. Also says whether any failed.
  static nb::tuple SendAll(LoadedModel& model, const nb::list& streams, nb::handle chunks);

  void Reset(nb::handle initial_state);
  // No names means all.
  nb::dict State(const std::vector<std::string>& names);
  void SetState(nb::handle state);
  nb::bytes Checkpoint();

 private:
  // Runs the workspace's chunks, one on each of its streams.
  static void RunChunks(LoadedModel& model, Workspace& workspace, bool pads);
  // Calls `change` with the model, without the GIL and with the lock.
  template <class Change>
  auto Numbered(Change change);

  LoadedModel& model_;
  const int64_t sample_rate_;
  const int64_t channels_;
  std::mutex mutex_;
  StreamMemory memory_;
};

}  // namespace runnel::python

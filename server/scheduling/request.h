// What a protocol asks of a stream, and what it gets back.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor.h"
#include "pipeline/chunk.h"
#include "pipeline/on_update.h"
#include "server/clock.h"

namespace runnel {

struct Resume;

// Views need last only through Scheduler::Open.
struct OpenOptions {
  std::span<const NamedTensor> initial_state;
  // Unset, the stream gets one of its own, or keeps its checkpoint's.
  std::optional<uint64_t> seed;
  // To go on from. Excludes `initial_state`.
  std::string_view checkpoint;
  // Adds a checkpoint to every so many numbered answers. Zero means never.
  uint32_t checkpoint_interval = 0;
  // An overloaded server may end this stream, since its client will reopen it.
  bool resumable = false;
  // What the client's audio has. Zero when it does not say.
  int64_t sample_rate = 0;
  int64_t channels = 0;
  // A server that wants the stream gone says so with OnNotice, and goes on serving it.
  bool wants_notice = false;
  // Where Judge has let `checkpoint` onto this model, whichever wrote it; and the update, if any.
  const Resume* resume = nullptr;
  std::optional<OnUpdate> update;
  // In place of Limits::idle_timeout.
  std::optional<std::chrono::milliseconds> idle_timeout;
  // To its client it is open already, and it brings no lasting load that is new: a stored sequence
  // for one request, or one that is put back. So it gets in where new streams are refused.
  bool goes_on = false;
  // For the log and the list of streams: its client's name for it, and the Authenticator's for that
  // client.
  std::string_view label;
  std::string_view caller;
};

enum class Action : uint8_t {
  kChunk,
  kPad,         // See Chunk::pads.
  kSkip,        // Uses up a number.
  kReset,       // `inputs` are the initial state.
  kGetState,    // `inputs` have only names. None means all.
  kSetState,    // `inputs` are state.
  kCheckpoint,  // Not numbered.
};

// Owned by the caller, who keeps it and all that it views unchanged from Scheduler::Submit until
// its answer. Nothing is copied. Derive from it to attach more; reuse it to allocate nothing.
struct Request {
  Action action = Action::kChunk;
  // Refused unless it is the number that the stream expects. Unset takes that number.
  std::optional<uint64_t> sequence;
  // As in a Chunk.
  std::vector<NamedTensor> inputs;
  Encoding encoding = Encoding::kFloat32;
  // For a protocol whose every request may state one. Zero leaves it to OpenOptions.
  int64_t stated_rate = 0;
  // For a protocol with no command to close by: a pipeline then gives all that it holds.
  bool is_last = false;
  // Chunks a second, if its client says how fast its streams send. It may be any float.
  std::optional<float> stated_pace;
  // For a request that its protocol could not read: the answer, to be given in its turn.
  absl::Status refusal;
  // Once this is true, the request waits no longer for a plan or for memory. May be null.
  const std::atomic<bool>* abandoned = nullptr;

  // The scheduler's.
  Request* next = nullptr;
  Clock::time_point submitted;
};

// Views last only through StreamListener::OnAnswer.
struct Answer {
  // A request that fails changes nothing.
  absl::Status status;
  // The request's number. For kCheckpoint, the next one expected.
  uint64_t sequence = 0;
  // Times the model ran: 1 for a chunk, any number for framed samples.
  int64_t count = 0;
  // Chunks that ran before this one; for a framed model, samples before the first window's hop.
  uint64_t position = 0;
  // In the order of ModelInfo::outputs, and none when `count` is 0. For a framed model each has
  // one more axis in front, of size `count`.
  std::span<const TensorView> outputs;
  // For kGetState.
  std::span<const NamedTensor> state;
  // The stream after this request, when asked for or due. Else empty.
  std::string_view checkpoint;
  // On the first answer with outputs after an update.
  std::optional<OnUpdate> update;
};

struct Ending {
  // OK after Close. CANCELLED after Cancel. UNAVAILABLE in a drain, RESOURCE_EXHAUSTED when handed
  // back under overload, DEADLINE_EXCEEDED when idle.
  absl::Status status;
  uint64_t next_sequence = 0;
  // Set when the server ended the stream, or Close asked.
  std::string checkpoint;
};

// Called by whichever thread works on the stream: in order, one call at a time, and with no lock
// held, so it may call the scheduler. It must not block.
class StreamListener {
 public:
  virtual ~StreamListener() = default;

  // Once for each request that Submit accepted. The request is the caller's again.
  virtual void OnAnswer(Request& request, const Answer& answer) = 0;
  // Once, after the last answer.
  virtual void OnEnd(const Ending& /*ending*/) {}
  // Follows the above once the whole batch has been answered: the time to write. This call and the
  // next may overlap others.
  virtual void Flush() {}
  // See OpenOptions::wants_notice. It may come after OnEnd, and no Flush follows.
  virtual void OnNotice(const absl::Status& /*why*/) {}
};

}  // namespace runnel

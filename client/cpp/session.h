// All that the client keeps for one stream.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "client/cpp/backoff.h"
#include "client/cpp/client.h"
#include "client/cpp/codec.h"
#include "client/cpp/journal.h"
#include "client/cpp/search.h"

namespace runnel::client {

class Link;

// Guarded by the router's mutex. With neither a home nor a search, it is parked: a server closed it
// for being idle, and it opens again when there is something to send.
struct Session {
  explicit Session(const StreamOptions& options)
      : journal(options),
        model_name(options.model),
        max_ahead(options.max_ahead),
        allow_restart(options.allow_restart),
        chunk_timeout(options.chunk_timeout),
        on_result(options.on_result) {}

  // Whether a server owes the stream anything.
  bool waiting() const { return journal.closing() || !journal.settled(); }

  Journal journal;
  const std::string model_name;
  const int max_ahead;
  const bool allow_restart;
  const std::optional<std::chrono::milliseconds> chunk_timeout;
  const std::function<void(absl::StatusOr<Result>)> on_result;
  // The model as its user last saw it, if at all; and what reads it, once the stream is open.
  std::shared_ptr<const ModelDescription> model;
  std::shared_ptr<const Codec> codec;

  // Answers for Receive, and the number on their way to `on_result`.
  std::deque<absl::StatusOr<Result>> answers;
  int callbacks_due = 0;
  // The last answer, if the padding could not be sent.
  absl::Status refused_padding;
  // Whether a checkpoint has been asked for since the last chunk.
  bool saved = false;
  // Set once the stream is over: OK if it was closed.
  std::optional<absl::Status> ending;
  std::condition_variable changed;

  // With a chunk timeout: one for each chunk whose user still waits.
  std::deque<Clock::time_point> deadlines;
  // Chunks ahead of those, whose time ran out; and an update that one of them told of.
  int64_t late = 0;
  Update missed_update = Update::kNone;

  // The call on which the stream is open, if any, and its number there.
  Link* home = nullptr;
  uint64_t id = 0;
  bool queued_to_write = false;
  std::unique_ptr<Search> search;
  // The search that found its home, until a new answer comes. It goes on if that server fails too.
  std::unique_ptr<Search> last_search;
  // May be read with no lock.
  std::atomic<int64_t> resumes = 0;
};

}  // namespace runnel::client

// One stream's side of the protocol: what to send next, and which answers are new.
//
// The journal holds a checkpoint and every command since. Wherever the stream is opened again, it
// replays those, and drops the answers that it has passed on before. It does no input or output.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "client/cpp/client.h"
#include "runnel/v1/runnel.pb.h"

namespace runnel::client {

// Not thread-safe.
class Journal {
 public:
  // Room for the stream's number and the message around a command.
  static constexpr size_t kEnvelopeBytes = 32;

  explicit Journal(const StreamOptions& options);

  // What the user asks for. Numbered commands may come only once the stream has been opened.
  absl::Status AddChunk(const Inputs& inputs);
  absl::Status AddReset(const Inputs& initial_state);
  void RequestCheckpoint();
  void RequestClose(bool pad, const Inputs& inputs);
  // Takes commands again after a failure.
  void Recover() { halt_ = absl::OkStatus(); }

  // Starts over, for a call that knows nothing of the stream.
  void Rewind();
  // Asks the present server to close the stream with a checkpoint.
  void Leave() { visit_.leaving = true; }
  // The next command to send, if any. Valid until the next answer or checkpoint.
  v1::Command* Peek();
  void MarkSent(const v1::Command& command);

  void OnOpened(const v1::Opened& opened);
  // Returns whether the answer is new.
  bool OnResult(uint64_t sequence);
  // Forgets the command and all after it, and takes no more until Recover. Returns the new
  // answers, one for each of those, or an error if the replay cannot match the first run.
  absl::StatusOr<std::vector<absl::Status>> OnFailure(const v1::Failure& failure);
  void OnCheckpoint(v1::Checkpoint& checkpoint);

  bool resumable() const { return interval_ > 0; }
  bool ever_opened() const { return ever_opened_; }
  size_t max_message_bytes() const { return max_message_bytes_; }
  bool leaving() const { return visit_.leaving; }
  bool closing() const { return closing_; }
  int64_t unanswered() const { return static_cast<int64_t>(end() - std::min(answered_, end())); }
  bool checkpoint_due() const { return wanted_checkpoint_.has_value(); }
  // Whether nothing is waiting for a server.
  bool settled() const { return unanswered() == 0 && !checkpoint_due() && !close_.close().pad(); }
  const std::string& checkpoint() const { return open_.open().checkpoint(); }

 private:
  // What has passed between the journal and the present server.
  struct Visit {
    bool open_sent = false;
    bool opened = false;
    bool checkpoint_sent = false;
    bool leaving = false;
    bool close_sent = false;
    uint64_t next_to_send = 0;
    // Commands sent after one that failed. The server fails each too.
    uint64_t doomed = 0;
  };

  uint64_t end() const { return first_ + commands_.size(); }
  absl::Status Add(std::unique_ptr<v1::Command> command);
  bool TimeForCheckpoint() const;
  void MarkAnswered();
  void DropBefore(uint64_t sequence);

  v1::Encoding encoding_;
  int64_t interval_;
  v1::Command open_;
  v1::Command take_checkpoint_;
  v1::Command leave_;
  v1::Command close_;
  // Numbered from `first_`.
  std::deque<std::unique_ptr<v1::Command>> commands_;
  // Dropped commands, kept so that a steady stream allocates nothing for its chunks.
  std::vector<std::unique_ptr<v1::Command>> spares_;
  uint64_t first_ = 0;
  uint64_t answered_ = 0;
  std::optional<uint64_t> wanted_checkpoint_;
  struct {
    int64_t commands = 0;
    size_t bytes = 0;
  } since_checkpoint_;
  size_t max_message_bytes_ = SIZE_MAX;
  bool ever_opened_ = false;
  bool closing_ = false;
  // What a command gets that would run past a failed one.
  absl::Status halt_;
  Visit visit_;
};

}  // namespace runnel::client

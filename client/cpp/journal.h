// One stream's side of the protocol: what to send next, and which answers are new.
//
// The journal holds a checkpoint and every command since. Wherever the stream is opened again, it
// replays those, and drops the answers that it has passed on before. It does no input or output.
// tests/client/test_journals.py holds it and the Python client's to the same traces.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/cpp/client.h"
#include "runnel/v1/runnel.pb.h"

namespace runnel::client {

// Not thread-safe.
class Journal {
 public:
  // Room for the stream's number, the command's, and the message around it.
  static constexpr size_t kEnvelopeBytes = 48;

  explicit Journal(const StreamOptions& options);

  // What the user asks for. Numbered commands may come only once the stream has been opened.
  // `specs` name the inputs that have no name.
  absl::Status AddChunk(const Inputs& inputs, std::span<const TensorInfo> specs = {});
  absl::Status AddReset(const Inputs& initial_state);
  absl::Status AddGetState(const std::vector<std::string>& names);
  absl::Status AddSetState(const Inputs& state);
  void RequestCheckpoint();
  // An error is the padding's answer. The stream closes without it.
  absl::Status RequestClose(bool pad, const Inputs& inputs, std::span<const TensorInfo> specs = {});
  // Takes commands again after a failure.
  void Recover() { halt_ = absl::OkStatus(); }

  // What opens the stream on a server. Ends in OnOpened or Withdraw.
  v1::Open Offer(v1::Accept accept);
  void Withdraw() { offer_.reset(); }
  // Whether a server with that limit can be sent all that the journal holds.
  bool Fits(size_t max_message_bytes) const;
  // The present server no longer has the stream.
  void OnLost() { visit_ = {}; }
  // The next command for the present server, if any. Valid until the next answer or checkpoint.
  v1::Command* Peek();
  void MarkSent(const v1::Command& command);

  // Makes that server the present one, unless the stream has outrun the offer.
  bool OnOpened(const v1::Opened& opened);
  // Returns whether the answer is new, or an error if it is out of turn.
  absl::StatusOr<bool> OnResult(uint64_t sequence);
  // Forgets the command and all after it, and takes no more until Recover. Returns the new
  // answers, one for each of those. Fails if the command had run before: with the server's own
  // error, if another try may do better.
  absl::StatusOr<std::vector<absl::Status>> OnFailure(const v1::Failure& failure);
  void OnCheckpoint(v1::Checkpoint& checkpoint);

  bool resumable() const { return interval_ > 0; }
  bool ever_opened() const { return ever_opened_; }
  size_t max_message_bytes() const { return max_message_bytes_; }
  uint64_t answered_since_checkpoint() const { return answered_ - checkpoint_.next_sequence(); }
  bool closing() const { return closing_; }
  int64_t unanswered() const { return static_cast<int64_t>(end() - std::min(answered_, end())); }
  bool checkpoint_due() const { return wanted_checkpoint_.has_value(); }
  // Whether nothing is waiting for a server.
  bool settled() const { return unanswered() == 0 && !checkpoint_due() && !close_.close().pad(); }
  const std::string& checkpoint() const { return checkpoint_.data(); }

 private:
  // What has passed between the journal and the present server.
  struct Visit {
    bool opened = false;
    // The model is another, and its first checkpoint has yet to come.
    bool updating = false;
    // A checkpoint names its weights and seed, so no chunk may go before the stream's first.
    bool first_checkpoint_due = false;
    bool checkpoint_sent = false;
    bool close_sent = false;
    uint64_t next_to_send = 0;
    // Commands sent after one that failed. The server fails each too.
    uint64_t doomed = 0;
  };

  // An Open that has no answer yet. Meanwhile the present server, if any, goes on.
  struct PendingOffer {
    uint64_t first = 0;
    uint64_t next_answer = 0;
    bool outdated = false;
  };

  uint64_t end() const { return first_ + commands_.size(); }
  absl::Status Add(std::unique_ptr<v1::Command> command);
  bool HaltPadding();
  bool TimeForCheckpoint() const;
  void MarkAnswered();
  void DropBefore(uint64_t sequence);

  v1::Encoding encoding_;
  int64_t interval_;
  bool keep_version_;
  v1::Open open_;
  v1::Checkpoint checkpoint_;
  v1::Command take_checkpoint_;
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
  std::optional<PendingOffer> offer_;
};

}  // namespace runnel::client

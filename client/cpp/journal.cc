#include "client/cpp/journal.h"

#include <absl/strings/str_cat.h>

#include "client/cpp/wire.h"

namespace runnel::client {
namespace {

// A checkpoint is put off, up to a point, while it would outweigh a quarter of the chunks that it
// replaces. It is brought forward when the chunks are large.
constexpr size_t kChunkBytesForEachCheckpointByte = 4;
constexpr int64_t kMostIntervals = 8;
constexpr size_t kMostBytes = size_t{1} << 20;

}  // namespace

Journal::Journal(const StreamOptions& options)
    : encoding_(static_cast<v1::Encoding>(options.encoding)),
      interval_(options.checkpoint_interval) {
  *open_.mutable_open() = ToWire(options);
  take_checkpoint_.mutable_take_checkpoint();
  leave_.mutable_close()->set_checkpoint(true);
}

absl::Status Journal::AddChunk(const Inputs& inputs) {
  if (spares_.empty()) spares_.push_back(std::make_unique<v1::Command>());
  std::unique_ptr<v1::Command> command = std::move(spares_.back());
  spares_.pop_back();
  v1::Chunk& chunk = *command->mutable_chunk();
  chunk.set_sequence(end());
  chunk.set_encoding(encoding_);
  ToWire(inputs, *chunk.mutable_inputs());
  return Add(std::move(command));
}

absl::Status Journal::AddReset(const Inputs& initial_state) {
  auto command = std::make_unique<v1::Command>();
  command->mutable_reset()->set_sequence(end());
  ToWire(initial_state, *command->mutable_reset()->mutable_initial_state());
  return Add(std::move(command));
}

absl::Status Journal::Add(std::unique_ptr<v1::Command> command) {
  if (closing_) return absl::FailedPreconditionError("the stream is closed");
  if (!halt_.ok()) return halt_;
  // The server would end the call, and so disturb every other stream on it.
  const size_t bytes = command->ByteSizeLong() + kEnvelopeBytes;
  if (bytes > max_message_bytes_) {
    return absl::InvalidArgumentError(absl::StrCat("the chunk has ", bytes,
                                                   " bytes, but the server takes at most ",
                                                   max_message_bytes_, "; send smaller pieces"));
  }
  commands_.push_back(std::move(command));
  ++since_checkpoint_.commands;
  since_checkpoint_.bytes += bytes;
  if (resumable() && !checkpoint_due() && TimeForCheckpoint()) RequestCheckpoint();
  return absl::OkStatus();
}

bool Journal::TimeForCheckpoint() const {
  const auto [commands, bytes] = since_checkpoint_;
  if (bytes > kMostBytes || commands >= kMostIntervals * interval_) return true;
  return commands >= interval_ && bytes >= kChunkBytesForEachCheckpointByte * checkpoint().size();
}

void Journal::RequestCheckpoint() {
  wanted_checkpoint_ = end();
  visit_.checkpoint_sent = false;
  since_checkpoint_ = {};
}

void Journal::RequestClose(bool pad, const Inputs& inputs) {
  if (std::exchange(closing_, true)) return;
  close_.mutable_close()->set_pad(pad);
  ToWire(inputs, *close_.mutable_close()->mutable_inputs());
}

void Journal::Rewind() { visit_ = {}; }

v1::Command* Journal::Peek() {
  if (!visit_.open_sent) return &open_;
  if (!visit_.opened || visit_.close_sent) return nullptr;
  if (visit_.leaving) return &leave_;
  if (checkpoint_due() && visit_.next_to_send >= *wanted_checkpoint_ && !visit_.checkpoint_sent) {
    return &take_checkpoint_;
  }
  if (visit_.next_to_send < end()) return commands_[visit_.next_to_send - first_].get();
  // Not sent ahead: the padding's number depends on whether a chunk fails.
  return closing_ && unanswered() == 0 ? &close_ : nullptr;
}

void Journal::MarkSent(const v1::Command& command) {
  if (command.has_open()) {
    visit_.open_sent = true;
  } else if (command.has_take_checkpoint()) {
    visit_.checkpoint_sent = true;
  } else if (command.has_close()) {
    visit_.close_sent = true;
  } else {
    ++visit_.next_to_send;
  }
}

void Journal::OnOpened(const v1::Opened& opened) {
  if (opened.max_message_bytes() != 0) max_message_bytes_ = opened.max_message_bytes();
  if (!std::exchange(ever_opened_, true)) {
    first_ = answered_ = opened.next_sequence();
    // A checkpoint names its weights, so even the first chunks are never replayed on others.
    if (resumable() && checkpoint().empty()) RequestCheckpoint();
  }
  visit_.opened = true;
  visit_.next_to_send = first_;
}

bool Journal::OnResult(uint64_t sequence) {
  if (sequence != answered_) return false;
  MarkAnswered();
  return true;
}

absl::StatusOr<std::vector<absl::Status>> Journal::OnFailure(const v1::Failure& failure) {
  std::vector<absl::Status> answers;
  // The server is ending the stream, and the next one will run the command.
  if (failure.code() == static_cast<int>(absl::StatusCode::kCancelled)) return answers;
  if (visit_.doomed > 0) {
    --visit_.doomed;
    return answers;
  }
  if (failure.sequence() != answered_) {
    return absl::DataLossError("a server refused a chunk that another had run: " +
                               failure.message());
  }
  answers.push_back(FromWire(failure.code(), failure.message()));
  if (answered_ == end()) {
    MarkAnswered();
    return answers;
  }
  halt_ = absl::FailedPreconditionError(
      "the chunk was not run, because an earlier one was refused. Call Recover, then send it "
      "again. The earlier error: " +
      failure.message());
  answers.resize(unanswered(), halt_);
  commands_.resize(answered_ - first_);
  visit_.doomed = visit_.next_to_send - answered_ - 1;
  visit_.next_to_send = answered_;
  if (wanted_checkpoint_ > answered_) RequestCheckpoint();
  return answers;
}

void Journal::MarkAnswered() {
  // Only the padding of a close is numbered past the commands.
  if (answered_++ == end()) close_.mutable_close()->set_pad(false);
  if (!resumable()) DropBefore(std::min(answered_, visit_.next_to_send));
}

void Journal::OnCheckpoint(v1::Checkpoint& checkpoint) {
  const uint64_t sequence = checkpoint.next_sequence();
  if (sequence < first_ || sequence > std::min(answered_, end())) return;
  open_.mutable_open()->clear_initial_state();
  open_.mutable_open()->mutable_checkpoint()->swap(*checkpoint.mutable_data());
  if (sequence >= wanted_checkpoint_) wanted_checkpoint_.reset();
  DropBefore(sequence);
}

void Journal::DropBefore(uint64_t sequence) {
  for (; first_ < sequence; ++first_) {
    spares_.push_back(std::move(commands_.front()));
    commands_.pop_front();
  }
}

}  // namespace runnel::client

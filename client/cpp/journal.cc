#include "client/cpp/journal.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "client/cpp/dial.h"
#include "client/cpp/wire.h"

namespace runnel::client {
namespace {

// A checkpoint is put off, up to a point, while it would outweigh a quarter of the chunks that it
// replaces. It is brought forward when the chunks are large.
constexpr size_t kChunkBytesForEachCheckpointByte = 4;
constexpr int64_t kMostIntervals = 8;
constexpr size_t kMostBytes = size_t{1} << 20;

// The server would end the call, and so disturb every other stream on it.
absl::Status TooLarge(size_t bytes, size_t limit) {
  return absl::InvalidArgumentError(absl::StrCat("the chunk has ", bytes,
                                                 " bytes, but the server takes at most ", limit,
                                                 "; send smaller pieces"));
}

void SetSequence(v1::Command& command, uint64_t sequence) {
  if (command.has_chunk()) return command.mutable_chunk()->set_sequence(sequence);
  if (command.has_reset()) return command.mutable_reset()->set_sequence(sequence);
  if (command.has_get_state()) return command.mutable_get_state()->set_sequence(sequence);
  command.mutable_set_state()->set_sequence(sequence);
}

}  // namespace

Journal::Journal(const StreamOptions& options)
    : encoding_(static_cast<v1::Encoding>(options.encoding)),
      interval_(options.checkpoint_interval),
      keep_version_(options.keep_version),
      open_(ToWire(options)) {
  checkpoint_.mutable_data()->swap(*open_.mutable_checkpoint());
  take_checkpoint_.mutable_take_checkpoint();
}

absl::Status Journal::AddChunk(const Inputs& inputs, std::span<const TensorInfo> specs) {
  if (spares_.empty()) spares_.push_back(std::make_unique<v1::Command>());
  std::unique_ptr<v1::Command> command = std::move(spares_.back());
  spares_.pop_back();
  v1::Chunk& chunk = *command->mutable_chunk();
  command->clear_stream();
  chunk.clear_sequence();
  chunk.set_encoding(encoding_);
  ToWire(inputs, specs, *chunk.mutable_inputs());
  return Add(std::move(command));
}

absl::Status Journal::AddReset(const Inputs& initial_state) {
  auto command = std::make_unique<v1::Command>();
  ToWire(initial_state, {}, *command->mutable_reset()->mutable_initial_state());
  return Add(std::move(command));
}

absl::Status Journal::AddGetState(const std::vector<std::string>& names) {
  auto command = std::make_unique<v1::Command>();
  command->mutable_get_state()->mutable_names()->Add(names.begin(), names.end());
  return Add(std::move(command));
}

absl::Status Journal::AddSetState(const Inputs& state) {
  auto command = std::make_unique<v1::Command>();
  ToWire(state, {}, *command->mutable_set_state()->mutable_state());
  return Add(std::move(command));
}

absl::Status Journal::Add(std::unique_ptr<v1::Command> command) {
  if (closing_) return absl::FailedPreconditionError("the stream is closed");
  if (!halt_.ok()) return halt_;
  const size_t bytes = command->ByteSizeLong() + kEnvelopeBytes;
  if (bytes > max_message_bytes_) return TooLarge(bytes, max_message_bytes_);
  SetSequence(*command, end());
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

absl::Status Journal::RequestClose(bool pad, const Inputs& inputs,
                                   std::span<const TensorInfo> specs) {
  if (std::exchange(closing_, true)) return absl::OkStatus();
  close_.mutable_close()->set_pad(pad);
  if (pad) ToWire(inputs, specs, *close_.mutable_close()->mutable_inputs());
  if (const size_t bytes = close_.ByteSizeLong() + kEnvelopeBytes; bytes > max_message_bytes_) {
    close_.mutable_close()->Clear();
    return TooLarge(bytes, max_message_bytes_);
  }
  return HaltPadding() ? halt_ : absl::OkStatus();
}

bool Journal::HaltPadding() {
  if (halt_.ok() || !close_.close().pad()) return false;
  close_.mutable_close()->set_pad(false);
  return true;
}

v1::Open Journal::Offer(v1::Accept accept) {
  offer_ = {.first = checkpoint_.next_sequence(), .next_answer = answered_};
  v1::Open open = open_;
  open.set_checkpoint(checkpoint());
  if (ever_opened_ && !checkpoint().empty()) {
    if (!keep_version_) open.clear_version();
    open.mutable_resume()->set_accept(accept);
    open.mutable_resume()->set_origin(checkpoint_.origin());
    open.mutable_resume()->set_next_answer(answered_);
  }
  return open;
}

bool Journal::Fits(size_t max_message_bytes) const {
  return max_message_bytes >= max_message_bytes_ ||
         std::ranges::all_of(commands_, [&](const auto& command) {
           return command->ByteSizeLong() + kEnvelopeBytes <= max_message_bytes;
         });
}

v1::Command* Journal::Peek() {
  if (!visit_.opened || visit_.close_sent) return nullptr;
  if (visit_.first_checkpoint_due) return &take_checkpoint_;
  if (checkpoint_due() && visit_.next_to_send >= *wanted_checkpoint_ && !visit_.checkpoint_sent) {
    return &take_checkpoint_;
  }
  if (visit_.next_to_send < end()) return commands_[visit_.next_to_send - first_].get();
  // Not sent ahead: the padding's number depends on whether a chunk fails.
  return closing_ && unanswered() == 0 ? &close_ : nullptr;
}

void Journal::MarkSent(const v1::Command& command) {
  if (command.has_take_checkpoint()) {
    visit_.first_checkpoint_due = false;
    visit_.checkpoint_sent = visit_.next_to_send >= wanted_checkpoint_.value_or(0);
  } else if (command.has_close()) {
    visit_.close_sent = true;
  } else {
    ++visit_.next_to_send;
  }
}

bool Journal::OnOpened(const v1::Opened& opened) {
  PendingOffer offer = std::exchange(offer_, std::nullopt).value_or(PendingOffer{.outdated = true});
  const bool updating = opened.update() != v1::ON_UPDATE_UNSPECIFIED;
  if (offer.outdated || (updating && offer.next_answer != answered_)) return false;
  max_message_bytes_ = opened.max_message_bytes() != 0 ? opened.max_message_bytes() : SIZE_MAX;
  if (!std::exchange(ever_opened_, true)) {
    offer.first = first_ = answered_ = opened.next_sequence();
    checkpoint_.set_next_sequence(first_);
    // Even one that was opened from a checkpoint, which came with no origin.
    if (resumable()) RequestCheckpoint();
  }
  visit_ = {.opened = true,
            .updating = updating,
            .first_checkpoint_due = resumable() && checkpoint().empty(),
            .next_to_send = offer.first};
  return true;
}

absl::StatusOr<bool> Journal::OnResult(uint64_t sequence) {
  if (sequence < answered_) return false;
  if (sequence > answered_ || (sequence >= end() && !close_.close().pad())) {
    return absl::DataLossError(absl::StrCat("a server answered chunk ", sequence, " out of turn"));
  }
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
  const absl::Status error = FromWire(failure.code(), failure.message());
  if (failure.sequence() != answered_) {
    if (IsTransient(error)) return error;
    return absl::DataLossError("a server refused a chunk that another had run: " +
                               failure.message());
  }
  answers.push_back(error);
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
  const bool checkpoint_doomed = wanted_checkpoint_ > answered_;
  // The server gives padding the number after the last that it was sent, so use that one up.
  commands_.push_back(std::make_unique<v1::Command>());
  commands_.back()->mutable_skip()->set_sequence(answered_++);
  if (checkpoint_doomed) RequestCheckpoint();
  if (HaltPadding()) answers.push_back(halt_);
  return answers;
}

void Journal::MarkAnswered() {
  // Only the padding of a close is numbered past the commands.
  if (answered_++ == end()) close_.mutable_close()->set_pad(false);
  if (!resumable()) DropBefore(std::min(answered_, visit_.next_to_send));
}

void Journal::OnCheckpoint(v1::Checkpoint& checkpoint) {
  const uint64_t sequence = checkpoint.next_sequence();
  if (sequence < checkpoint_.next_sequence() || sequence > std::min(answered_, end())) return;
  // From here on results come from weights that the offer did not name.
  if (offer_ && (visit_.updating || checkpoint_.data().empty())) offer_->outdated = true;
  visit_.updating = false;
  if (open_.initial_state_size() > 0) {
    google::protobuf::RepeatedPtrField<v1::Tensor>().Swap(open_.mutable_initial_state());
  }
  checkpoint_.Swap(&checkpoint);
  if (sequence >= wanted_checkpoint_) wanted_checkpoint_.reset();
  DropBefore(offer_ ? offer_->first : sequence);
}

void Journal::DropBefore(uint64_t sequence) {
  for (; first_ < sequence; ++first_) {
    spares_.push_back(std::move(commands_.front()));
    commands_.pop_front();
  }
}

}  // namespace runnel::client

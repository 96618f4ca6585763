#include "client/cpp/link.h"

#include <grpcpp/channel.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "client/cpp/endpoint.h"

namespace runnel::client {
namespace {

// Enough to spread gRPC's cost for a message thinly, and little enough to stay in cache.
constexpr size_t kMessageBytes = size_t{256} << 10;
constexpr int kMessageCommands = 1024;
// So that a replay does not hold up live streams.
constexpr int kTurnCommands = 8;
constexpr char kHealthCheck[] = "/grpc.health.v1.Health/Check";

}  // namespace

absl::Status Link::Start() {
  auto channel = Dial(endpoint_.address(), host_.options);
  absl::Status status = channel.status();
  status.Update(Authorize(host_.options, list_context_));
  status.Update(Authorize(host_.options, context_));
  if (!status.ok()) return status;
  channel_ = *std::move(channel);
  // A streaming call gives no sign that its token was taken, or of the server's limit on messages.
  list_context_.set_deadline(std::chrono::system_clock::now() + host_.options.connect_timeout);
  list_call_ = v1::RunnelService::Stub(channel_).AsyncListModels(&list_context_, {}, &host_.queue);
  list_call_->Finish(&listing_, &status_, &list_tag_);
  return status;
}

bool Link::OnComplete(Step step, bool ok) {
  Touch();
  if (step == Step::kWrite) {
    writing_ = false;
    writes_over_ = writes_over_ || !ok;
  } else if (step == Step::kProbe) {
    const grpc::StatusCode code = std::exchange(probe_, nullptr)->status.error_code();
    if (code != grpc::UNAVAILABLE && code != grpc::CANCELLED) OnWord();
  } else if (step == Step::kFinish || (step == Step::kList && !status_.ok())) {
    state_ = State::kFinished;
    if (probe_ != nullptr) probe_->context.TryCancel();
    return true;
  } else if (step == Step::kList) {
    if (listing_.max_message_bytes() != 0) max_message_bytes_ = listing_.max_message_bytes();
    call_ = v1::RunnelService::Stub(channel_).PrepareAsyncStream(&context_, &host_.queue);
    call_->StartCall(&start_tag_);
  } else if (ok) {
    state_ = State::kUp;
    read_due_ = true;
    OnWord();
  } else {
    state_ = State::kFinishing;
    call_->Finish(&status_, &finish_tag_);
  }
  return false;
}

absl::Status Link::status() const {
  if (status_.ok() || status_.error_code() == grpc::DEADLINE_EXCEEDED) {
    const char* why = status_.ok() ? "the server ended the call" : "the server does not answer";
    return FromGrpc({grpc::UNAVAILABLE, why}, endpoint_.address());
  }
  return FromGrpc(status_, endpoint_.address());
}

uint64_t Link::Reserve(const std::shared_ptr<Session>& session) {
  offers_.emplace(next_id_, session);
  return next_id_++;
}

void Link::Open(uint64_t id, v1::Open open) {
  Touch();
  const auto new_errand = [&]() -> v1::Command& {
    errands_.emplace_back().set_stream(id);
    return errands_.back();
  };
  const size_t limit = listing_.max_message_bytes();
  if (limit == 0 || open.ByteSizeLong() + Journal::kEnvelopeBytes <= limit) {
    *new_errand().mutable_open() = std::move(open);
    return;
  }
  const std::string whole = open.SerializeAsString();
  const size_t step = std::min(kMessageBytes, limit) - 2 * Journal::kEnvelopeBytes;
  for (size_t at = 0; at < whole.size(); at += step) {
    v1::OpenPiece& piece = *new_errand().mutable_open_piece();
    piece.set_total_bytes(whole.size());
    piece.set_offset(at);
    piece.set_data(whole.substr(at, step));
  }
}

void Link::Attach(uint64_t id) {
  pace_meter_.Advance(Clock::now(), sessions_.size());
  Session& session = *sessions_.insert(offers_.extract(id)).position->second;
  session.home = this;
  session.id = id;
  session.queued_to_write = false;
  max_message_bytes_ = session.journal.max_message_bytes();
  Wake(session);
}

void Link::Detach(uint64_t id) {
  pace_meter_.Advance(Clock::now(), sessions_.size());
  if (sessions_.erase(id) == 0) offers_.erase(id);
  Touch();
}

void Link::Evict(uint64_t id) {
  v1::Command& close = errands_.emplace_back();
  close.set_stream(id);
  close.mutable_close()->set_discard(true);
  Detach(id);
}

void Link::Wake(Session& session) {
  if (!std::exchange(session.queued_to_write, true)) turns_.push_back(session.id);
  Touch();
}

void Link::Retire() {
  retired_ = true;
  Touch();
}

void Link::Cancel() {
  list_context_.TryCancel();
  context_.TryCancel();
}

void Link::Touch() {
  if (!std::exchange(touched_, true)) host_.touched.push_back(this);
}

// A slow model leaves a call as quiet as a frozen server does, but only the latter fails to answer
// a health check. That is a call of its own, which no queue of chunks holds up.
bool Link::Watch() {
  const auto waiting = [](const auto& entry) { return entry.second->waiting(); };
  if (std::exchange(heard_, false) || state_ != State::kUp ||
      !(silent() || !offers_.empty() || std::any_of(sessions_.begin(), sessions_.end(), waiting))) {
    quiet_watches_ = 0;
    return false;
  }
  if (probe_ == nullptr) StartProbe();
  return ++quiet_watches_ == kWatchesToSilence;
}

void Link::StartProbe() {
  probe_ = std::make_unique<Probe>();
  const grpc::Slice empty_message;
  probe_->call = grpc::GenericStub(channel_).PrepareUnaryCall(
      &probe_->context, kHealthCheck, grpc::ByteBuffer(&empty_message, 1), &host_.queue);
  probe_->call->StartCall();
  probe_->call->Finish(&probe_->response, &probe_->status, &probe_tag_);
}

// The request borrows the commands, so a chunk is copied only when it is serialised.
bool Link::Take(v1::Command& command) {
  auto& commands = *request_.mutable_commands();
  request_bytes_ += command.ByteSizeLong() + Journal::kEnvelopeBytes;
  const bool full = request_bytes_ > std::min(kMessageBytes, max_message_bytes_) ||
                    commands.size() >= kMessageCommands;
  if (full && !commands.empty()) return false;
  commands.UnsafeArenaAddAllocated(&command);
  return true;
}

void Link::GatherErrands() {
  for (; errands_taken_ < errands_.size(); ++errands_taken_) {
    v1::Command& command = errands_[errands_taken_];
    if ((command.has_close() || offers_.contains(command.stream())) && !Take(command)) return;
  }
}

void Link::GatherTurns() {
  while (!turns_.empty()) {
    const auto found = sessions_.find(turns_.front());
    turns_.pop_front();
    if (found == sessions_.end()) continue;
    Session& session = *found->second;
    v1::Command* command = session.journal.Peek();
    for (int i = 0; command != nullptr && i < kTurnCommands; ++i) {
      command->set_stream(session.id);
      if (!Take(*command)) return turns_.push_back(session.id);
      session.journal.MarkSent(*command);
      command = session.journal.Peek();
    }
    session.queued_to_write = command != nullptr;
    if (session.queued_to_write) turns_.push_back(session.id);
  }
}

// Starting a read makes gRPC send a window update, unless a write has just carried it.
void Link::Flush() {
  touched_ = false;
  Write();
  if (std::exchange(read_due_, false)) call_->Read(&response_, &read_tag_);
}

void Link::Write() {
  if (state_ != State::kUp || writing_ || writes_over_) return;
  request_bytes_ = 0;
  // By turns, so that neither a large state nor busy streams hold up the other.
  errands_first_ = !errands_first_;
  if (errands_first_) GatherErrands();
  GatherTurns();
  if (!errands_first_) GatherErrands();
  if (auto& commands = *request_.mutable_commands(); !commands.empty()) {
    writing_ = true;
    pace_meter_.Advance(Clock::now(), sessions_.size());
    const std::optional<float> pace = pace_meter_.pace();
    pace ? request_.set_pace(*pace) : request_.clear_pace();
    call_->Write(request_, &write_tag_);  // Serialises before it returns.
    commands.UnsafeArenaExtractSubrange(0, commands.size(), nullptr);
  } else if (retired_ && sessions_.empty() && offers_.empty()) {
    writing_ = writes_over_ = true;
    call_->WritesDone(&write_tag_);
  }
  for (; errands_taken_ > 0; --errands_taken_) errands_.pop_front();
}

}  // namespace runnel::client

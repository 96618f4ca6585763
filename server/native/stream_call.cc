#include "server/native/stream_call.h"

#include <absl/strings/str_cat.h>

#include <utility>

#include "server/native/wire.h"

namespace runnel {
namespace {

// Well under the 4 MB that clients accept by default.
constexpr int64_t kResponseBytes = int64_t{256} << 10;
constexpr int64_t kEventBytes = 64;
constexpr size_t kSpareRequests = 1024;

uint64_t SequenceOf(const v1::Command& command) {
  if (command.has_skip()) return command.skip().sequence();
  if (command.has_get_state()) return command.get_state().sequence();
  if (command.has_set_state()) return command.set_state().sequence();
  return command.has_reset() ? command.reset().sequence() : command.chunk().sequence();
}

}  // namespace

struct StreamCall::Pending : Request {
  Received message;
};

// One stream of the call.
struct StreamCall::Member final : StreamListener {
  void OnAnswer(Request& request, const Answer& answer) override {
    const auto lock = call->Lock();
    call->Answered(*this, static_cast<Pending&>(request), answer);
  }
  void OnEnd(const Ending& ending) override {
    const auto lock = call->Lock();
    call->Ended(*this, ending);
  }
  void Flush() override {
    const auto lock = call->Lock();
    call->Flush();
  }
  void OnNotice(const absl::Status& why) override {
    const auto lock = call->Lock();
    call->SendNotice(*this, why);
  }

  std::shared_ptr<StreamCall> call;
  uint64_t id = 0;
  OpenedStream opened;
  // The number after the last one sent, which padding takes: so it too fails behind a failure.
  uint64_t next_sequence = 0;
};

StreamCall::StreamCall(ProtocolHost& host) : BidiCall(host), partial_opens_(host.scheduler) {}
StreamCall::~StreamCall() = default;

void StreamCall::OnMessage(const Received& message) {
  const auto& commands = (*message)->commands();
  const absl::Status status = CheckCommandCount(commands.size(), host().scheduler.limits());
  if (!status.ok()) return Finish(status);
  for (const v1::Command& command : commands) Apply(command, message);
}

void StreamCall::Open(uint64_t id, const v1::Open& open) {
  const auto member = std::make_shared<Member>();
  member->call = Shared<StreamCall>();
  member->id = id;
  const OpenedStream& opened = member->opened =
      OpenStream(open, host(), caller(), member, Header("traceparent"));
  if (!opened.refusal.ok()) {
    return SendClosed(id, opened.refusal).set_on_update(ToWire(opened.update));
  }
  member->next_sequence = FirstSequence(*opened.stream);
  members_.emplace(id, member.get());
  if (UnsentMessage() == nullptr) descriptions_.Prune();
  v1::Opened& event = *NewEvent(id).mutable_opened();
  event.set_version(opened.model->version);
  event.set_next_sequence(member->next_sequence);
  event.set_max_message_bytes(host().scheduler.limits().message_bytes);
  event.set_update(ToWire(opened.update));
  descriptions_.Lend(opened.model, event);
  UnsentMessage()->Charge(static_cast<int64_t>(event.ByteSizeLong()));
  // The old checkpoint must not outlive the update. After a replay, its last answer brings one.
  if (opened.update && open.resume().next_answer() == member->next_sequence) {
    Submit(*member, v1::TakeCheckpoint(), nullptr);
  }
}

void StreamCall::AddPiece(uint64_t id, const v1::OpenPiece& piece) {
  const absl::StatusOr<PartialOpens::Whole> whole = partial_opens_.Add(id, piece);
  if (!whole.ok()) {
    SendClosed(id, RefuseOpen({}, host(), caller(), Header("traceparent"), whole.status()));
  }
  if (whole.ok() && *whole != nullptr) Open(id, ***whole);
}

void StreamCall::ApplyUnopened(const v1::Command& command) {
  const uint64_t id = command.stream();
  const bool partial = partial_opens_.Has(id);
  if (command.has_open_piece() && (partial || command.open_piece().offset() == 0)) {
    return AddPiece(id, command.open_piece());
  }
  if (command.has_open() || command.has_close()) partial_opens_.Drop(id);
  if (command.has_open()) return Open(id, command.open());
  if (command.has_close() && partial) {
    SendClosed(id, absl::CancelledError("the stream was closed before its Open was whole"));
    return;
  }
  Fail(id, SequenceOf(command), absl::NotFoundError(absl::StrCat("stream ", id, " is not open")));
}

void StreamCall::Apply(const v1::Command& command, const Received& message) {
  const uint64_t id = command.stream();
  const auto found = members_.find(id);
  if (found == members_.end()) return ApplyUnopened(command);
  Member& member = *found->second;
  switch (command.action_case()) {
    case v1::Command::kOpen:
    case v1::Command::kOpenPiece:
      return Fail(id, 0, absl::AlreadyExistsError(absl::StrCat("stream ", id, " is already open")));
    case v1::Command::kChunk:
      return Submit(member, command.chunk(), message);
    case v1::Command::kSkip:
      return Submit(member, command.skip(), message);
    case v1::Command::kReset:
      return Submit(member, command.reset(), message);
    case v1::Command::kGetState:
      return Submit(member, command.get_state(), message);
    case v1::Command::kSetState:
      return Submit(member, command.set_state(), message);
    case v1::Command::kTakeCheckpoint:
      return Submit(member, command.take_checkpoint(), message);
    case v1::Command::kClose:
      if (command.close().discard()) return host().scheduler.Cancel(*member.opened.stream);
      if (command.close().pad()) Submit(member, command.close(), message);
      return host().scheduler.Close(*member.opened.stream, command.close().checkpoint());
    default:
      Fail(id, 0, absl::UnimplementedError("the command has no action that this server knows"));
  }
}

template <typename Proto>
void StreamCall::Submit(Member& member, const Proto& action, const Received& message) {
  if (spare_requests_.empty()) spare_requests_.push_back(std::make_unique<Pending>());
  Pending& request = *spare_requests_.back();
  ReadRequest(action, request);
  request.stated_pace.reset();
  if (message != nullptr && (*message)->has_pace()) request.stated_pace = (*message)->pace();
  if (request.action == Action::kPad) request.sequence = member.next_sequence;
  if (request.sequence) member.next_sequence = *request.sequence + 1;
  if (!host().scheduler.Submit(*member.opened.stream, request)) return;
  // Answered, which waits for the lock that is held here, takes it back.
  spare_requests_.back().release()->message = message;
  spare_requests_.pop_back();
}

void StreamCall::Answered(Member& member, Pending& request, const Answer& answer) {
  const bool numbered = request.action != Action::kCheckpoint;
  if (!answer.status.ok()) {
    Fail(member.id, answer.sequence, answer.status);
  } else if (numbered) {
    v1::Result& result = *NewEvent(member.id).mutable_result();
    UnsentMessage()->Charge(WriteResult(member.opened.model->info(), answer, result));
  }
  if (!answer.checkpoint.empty()) {
    WriteCheckpoint(*member.opened.model, answer.sequence + (numbered ? 1 : 0), answer.checkpoint,
                    *NewEvent(member.id, std::ssize(answer.checkpoint)).mutable_checkpoint());
  }
  if (congested() && !done()) {
    host().scheduler.SetPaused(*member.opened.stream, true);
    paused_.push_back(member.opened.stream);
  }
  request.message = nullptr;
  spare_requests_.emplace_back(&request);
  if (spare_requests_.size() > kSpareRequests) spare_requests_.pop_back();
}

void StreamCall::Ended(Member& member, const Ending& ending) {
  members_.erase(member.id);
  v1::Closed& closed = SendClosed(member.id, ending.status, std::ssize(ending.checkpoint));
  if (!ending.checkpoint.empty()) {
    WriteCheckpoint(*member.opened.model, ending.next_sequence, ending.checkpoint,
                    *closed.mutable_checkpoint());
  }
  FinishIfOver();
}

void StreamCall::SendNotice(const Member& member, const absl::Status& why) {
  const auto found = members_.find(member.id);
  if (found == members_.end() || found->second != &member) return;
  v1::Notice& notice = *NewEvent(member.id, std::ssize(why.message())).mutable_notice();
  notice.set_code(why.raw_code());
  notice.set_message(std::string(why.message()));
  Flush();
}

void StreamCall::OnHalfClose() {
  for (const auto& [id, member] : members_) host().scheduler.Close(*member->opened.stream);
  FinishIfOver();
}

void StreamCall::OnWritten() {
  if (congested()) return;
  for (const auto& stream : paused_) host().scheduler.SetPaused(*stream, false);
  paused_.clear();
}

void StreamCall::OnDone() {
  partial_opens_.DropAll();
  for (const auto& [id, member] : members_) host().scheduler.Cancel(*member->opened.stream);
}

v1::Event& StreamCall::NewEvent(uint64_t id, int64_t bytes) {
  Message<v1::StreamResponse>* message = UnsentMessage();
  if (message == nullptr || message->bytes() >= kResponseBytes) message = &NewMessage();
  message->Charge(kEventBytes + bytes);
  v1::Event& event = *(*message)->add_events();
  event.set_stream(id);
  return event;
}

void StreamCall::Fail(uint64_t id, uint64_t sequence, const absl::Status& status) {
  v1::Failure& failure = *NewEvent(id, std::ssize(status.message())).mutable_failure();
  failure.set_sequence(sequence);
  failure.set_code(status.raw_code());
  failure.set_message(std::string(status.message()));
}

v1::Closed& StreamCall::SendClosed(uint64_t id, const absl::Status& status, int64_t bytes) {
  v1::Closed& closed = *NewEvent(id, std::ssize(status.message()) + bytes).mutable_closed();
  closed.set_code(status.raw_code());
  closed.set_message(std::string(status.message()));
  return closed;
}

void StreamCall::FinishIfOver() {
  if (!members_.empty()) return;
  if (host().draining) {
    Finish(ServerDraining());
  } else if (half_closed()) {
    Finish(absl::OkStatus());
  }
}

}  // namespace runnel

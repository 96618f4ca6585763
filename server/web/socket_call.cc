#include "server/web/socket_call.h"

#include <algorithm>
#include <utility>

#include "formats/file.h"
#include "pipeline/stream_memory.h"
#include "server/scheduling/stream_directory.h"

namespace runnel {
namespace {

// What a request or a message holds, beyond its data.
constexpr int64_t kRecordBytes = 400;
// Text is parsed by a worker, which this holds up for some milliseconds.
constexpr int64_t kMostTextBytes = 1 << 20;
constexpr uint16_t kTooBig = 1009;

uint16_t CloseCodeOf(const absl::Status& status) {
  if (status.ok()) return 1000;
  if (absl::IsUnavailable(status)) return 1012;
  if (absl::IsResourceExhausted(status)) return 1013;
  return absl::IsInternal(status) || absl::IsUnknown(status) ? 1011 : 1008;
}

int64_t HeldBy(const SocketRequest& request) {
  int64_t bytes = kRecordBytes + request.message.size();
  for (const Tensor& tensor : request.tensors) bytes += std::ssize(tensor.bytes);
  return bytes;
}

}  // namespace

void SocketCall::OnRequest() {
  if (!request().asks_for_websocket) {
    HttpResponse response = ErrorResponse(
        absl::InvalidArgumentError("this path takes a WebSocket. A proxy must pass on the headers "
                                   "Upgrade and Connection"),
        426);
    response.headers.emplace_back("Upgrade", "websocket");
    return Reply(std::move(response));
  }
  // As a status, so that a proxy tries another replica.
  if (host().draining) return Reply(ServerDraining());
  HttpResponse accepted{.code = kSwitchingProtocols};
  if (OffersSubprotocol(request())) {
    accepted.headers.emplace_back("Sec-WebSocket-Protocol", kSubprotocol);
  }
  Reply(std::move(accepted));
  // All else is told in a message, since a browser cannot see why a handshake has failed.
  const absl::Status status =
      ReadStreamQuery(request(), {"checkpoint_interval", "resumable", "resume"}, query_);
  if (!status.ok()) return Refuse(status);
  query_.open.set_wants_notice(!query_.open.resumable());
  if (!query_.resumes) Open();
}

void SocketCall::Open() {
  opened_ = OpenStream(query_.open, host(), caller(), Shared<SocketCall>(), Header("traceparent"));
  const uint64_t next_answer = query_.open.resume().next_answer();
  v1::Open().Swap(&query_.open);
  if (!opened_.refusal.ok()) return End(opened_.refusal);
  outputs_ = JsonOutputsOf(*opened_.model);
  // The old checkpoint must not outlive the update. After a replay, its last answer brings one.
  if (opened_.update && next_answer == FirstSequence(*opened_.stream)) AskForCheckpoint("");
}

void SocketCall::Refuse(const absl::Status& why) {
  End(RefuseOpen(query_.open, host(), caller(), Header("traceparent"), why));
}

int64_t SocketCall::MessageLimit(bool is_text) const {
  const int64_t limit = limits().message_bytes;
  if (opened_.stream != nullptr) return is_text ? std::min(limit, kMostTextBytes) : limit;
  // A checkpoint, which may be of any size that the model has.
  const auto model = host().catalog.Find(query_.open.model(), VersionOf(query_.open));
  return limit + (model.ok() ? 2 * MemoryBytes(**model) : 0);
}

void SocketCall::OnPiece(std::string_view piece, bool is_last, bool is_text) {
  if (ended_ || !too_large_.ok()) return;
  if (next_.empty()) next_.emplace_back();
  SocketRequest& request = next_.front();
  message_bytes_ += std::ssize(piece);
  if (const int64_t limit = MessageLimit(is_text); message_bytes_ > limit) {
    too_large_ = TooLarge("message", limit, "send less at a time, and tensors as binary");
    next_.clear();
    if (opened_.stream == nullptr) return End(too_large_, kTooBig);
    host().scheduler.directory().NoteFailure(*opened_.stream, too_large_);
    return host().scheduler.Close(*opened_.stream, /*with_checkpoint=*/true);
  }
  if (request.refusal.ok()) request.refusal = Gather(piece, is_last, request.message);
  if (!is_last) return;
  message_bytes_ = 0;
  OnMessage(is_text);
  next_.clear();
}

void SocketCall::OnMessage(bool is_text) {
  SocketRequest& request = next_.front();
  const std::shared_ptr<MemoryBudget>& budget = host().scheduler.memory();
  if (opened_.stream == nullptr) {
    if (request.refusal.ok()) {
      request.refusal = ReadCheckpointMessage(request.message, budget, query_.open);
    }
    return request.refusal.ok() ? Open() : Refuse(request.refusal);
  }
  const Encoding encoding = query_.encoding.value_or(Encoding::kFloat32);
  std::optional<SocketClose> close;
  if (request.refusal.ok() && is_text) {
    close = ReadTextMessage(*opened_.model, encoding, budget, request);
  } else if (request.refusal.ok()) {
    ReadBinaryMessage(*opened_.model, encoding, request);
  }
  if (!close || close->pads) Submit();
  if (close) host().scheduler.Close(*opened_.stream, close->wants_checkpoint);
}

void SocketCall::Submit() {
  SocketRequest& request = next_.front();
  request.abandoned = &done();
  if (!host().scheduler.Submit(*opened_.stream, request)) return;
  Charge(HeldBy(request));
  submitted_.splice(submitted_.end(), next_, next_.begin());
}

void SocketCall::AskForCheckpoint(const std::string& notice) {
  std::list<SocketRequest> arriving = std::exchange(next_, std::list<SocketRequest>(1));
  next_.front().action = Action::kCheckpoint;
  next_.front().notice = notice;
  Submit();
  next_ = std::move(arriving);
}

void SocketCall::OnAnswer(Request& request, const Answer& answer) {
  const auto& asked = static_cast<const SocketRequest&>(request);
  const bool numbered = request.action != Action::kCheckpoint;
  std::string result = answer.status.ok() && numbered ? ResultMessage(outputs_, answer) : "";
  const auto lock = Lock();
  if (!result.empty()) {
    Send(std::move(result));
    for (size_t i = 0; i < answer.outputs.size(); ++i) {
      if (outputs_[i].content != Content::kAudio || answer.outputs[i].bytes.empty()) continue;
      Send(std::string(AsText(answer.outputs[i].bytes)), SocketMessage::Kind::kBinary);
    }
  } else if (numbered && !absl::IsCancelled(answer.status)) {
    // What the end of the stream has cancelled gets no answer, so that its client sends it again.
    Send(ErrorJson(answer.status));
  }
  if (!answer.checkpoint.empty()) {
    Send(CheckpointMessage(*opened_.model, answer.sequence + (numbered ? 1 : 0), answer.checkpoint,
                           asked.notice));
  }
  Charge(-HeldBy(asked));
  submitted_.pop_front();
  if (congested() && !std::exchange(paused_, true)) {
    host().scheduler.SetPaused(*opened_.stream, true);
  }
}

void SocketCall::OnEnd(const Ending& ending) {
  const auto lock = Lock();
  if (!ending.checkpoint.empty()) {
    Send(CheckpointMessage(*opened_.model, ending.next_sequence, ending.checkpoint));
  }
  too_large_.ok() ? End(ending.status) : End(too_large_, kTooBig);
}

void SocketCall::OnNotice(const absl::Status& why) {
  const auto lock = Lock();
  AskForCheckpoint(std::string(why.message()));
}

void SocketCall::OnDrain() {
  if (opened_.stream == nullptr) End(ServerDraining());
}

void SocketCall::OnDone() {
  if (opened_.stream != nullptr) host().scheduler.Cancel(*opened_.stream);
}

void SocketCall::Send(std::string data, SocketMessage::Kind kind) {
  if (ended_ || done()) return;
  unsent_bytes_ += kRecordBytes + std::ssize(data);
  Charge(kRecordBytes + std::ssize(data));
  outbox_.push_back({kind, std::move(data)});
}

void SocketCall::End(const absl::Status& status, uint16_t close_code) {
  if (ended_ || done()) return;
  if (!status.ok()) Send(ErrorJson(status, /*ends_stream=*/true));
  Send(status.ok() ? "" : absl::StatusCodeToString(status.code()), SocketMessage::Kind::kClose);
  outbox_.back().close_code = close_code != 0 ? close_code : CloseCodeOf(status);
  ended_ = true;
  OnDone();
  Wake();
}

std::optional<SocketMessage> SocketCall::TakeMessage() {
  const auto lock = Lock();
  if (writing_bytes_ > 0) {
    unsent_bytes_ -= writing_bytes_;
    Charge(-std::exchange(writing_bytes_, 0));
    load().writing_since = Clock::time_point::max();
  }
  if (!congested() && std::exchange(paused_, false)) {
    host().scheduler.SetPaused(*opened_.stream, false);
  }
  if (opened_.stream == nullptr && !ended_ && next_.empty() &&
      Clock::now() - load().accepted > host().http.timeout) {
    Refuse(absl::DeadlineExceededError("no checkpoint has come to resume from"));
  }
  if (outbox_.empty()) return std::nullopt;
  SocketMessage message = std::move(outbox_.front());
  outbox_.pop_front();
  writing_bytes_ = kRecordBytes + std::ssize(message.data);
  if (unsent_bytes_ >= kLeastCountedBytes) load().writing_since = Clock::now();
  return message;
}

bool SocketCall::WantsData() { return MayRead(); }

}  // namespace runnel

#include "server/native/run_call.h"

#include <absl/strings/str_cat.h>

#include "server/scheduling/stream_directory.h"

namespace runnel {

void RunCall::OnRequest(const v1::RunRequest& request) {
  Scheduler& scheduler = host().scheduler;
  const std::string_view traceparent = Header("traceparent");
  absl::Status status = CheckCommandCount(request.chunks_size(), scheduler.limits());
  if (request.open().has_resume()) {
    status.Update(absl::InvalidArgumentError("Open.resume is for live streams; use Stream"));
  }
  if (!status.ok()) return Reply(RefuseOpen(request.open(), host(), caller(), traceparent, status));
  opened_ = OpenStream(request.open(), host(), caller(), Shared<RunCall>(), traceparent);
  if (!opened_.refusal.ok()) return Reply(opened_.refusal);
  wants_checkpoint_ = request.close().checkpoint();

  requests_.resize(request.chunks_size());
  for (int i = 0; i < request.chunks_size(); ++i) ReadRequest(request.chunks(i), requests_[i]);
  if (request.close().pad()) ReadRequest(request.close(), requests_.emplace_back());
  uint64_t sequence = FirstSequence(*opened_.stream);
  for (Request& chunk : requests_) {
    chunk.sequence = sequence++;
    scheduler.Submit(*opened_.stream, chunk);
  }
  scheduler.Close(*opened_.stream, wants_checkpoint_);
}

void RunCall::OnDone() {
  if (opened_.stream != nullptr) host().scheduler.Cancel(*opened_.stream);
}

void RunCall::OnAnswer(Request& request, const Answer& answer) {
  const auto lock = Lock();
  if (absl::IsCancelled(answer.status) && host().draining) {
    return Fail(ServerDraining());
  }
  if (!answer.status.ok()) {
    return Fail({answer.status.code(), absl::StrCat("chunk ", &request - requests_.data(), ": ",
                                                    answer.status.message())});
  }
  response().Charge(WriteResult(opened_.model->info(), answer, *response()->add_results()));
  if (const int64_t limit = host().scheduler.limits().result_bytes; response().bytes() > limit) {
    const absl::Status error = absl::OutOfRangeError(
        absl::StrCat("the results pass the limit of ", limit, " bytes; use Stream instead"));
    host().scheduler.directory().NoteFailure(*opened_.stream, error, answer.sequence);
    Fail(error);
  }
}

void RunCall::OnEnd(const Ending& ending) {
  const auto lock = Lock();
  // A drain may end the stream before all of it is submitted.
  if (response()->results_size() < std::ssize(requests_)) {
    return Reply(ending.status.ok() ? absl::AbortedError("the stream ended early") : ending.status);
  }
  if (wants_checkpoint_) {
    WriteCheckpoint(*opened_.model, ending.next_sequence, ending.checkpoint,
                    *response()->mutable_checkpoint());
  }
  Reply(absl::OkStatus());
}

void RunCall::Fail(const absl::Status& status) {
  Reply(status);
  host().scheduler.Cancel(*opened_.stream);
}

}  // namespace runnel

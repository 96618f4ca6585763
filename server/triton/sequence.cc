#include "server/triton/sequence.h"

#include <absl/strings/numbers.h>

#include <utility>

#include "server/triton/errors.h"
#include "server/triton/request_history.h"
#include "server/triton/sequence_table.h"
#include "server/triton/wire.h"

namespace runnel::triton {
namespace {

bool AllowsVersion(const Inference& request, int64_t version) {
  int64_t named = 0;
  return request.model_version().empty() ||
         (absl::SimpleAtoi(request.model_version(), &named) && named == version);
}

}  // namespace

// A loop where recursion would be, since any number of events may be over at once.
void Sequence::Next() {
  if (owed_turns_++ > 0) return;
  const std::shared_ptr<Sequence> self = shared_from_this();
  do {
    if (const std::optional<Event> event = table_.TakeEvent(*this)) Handle(*event);
  } while (--owed_turns_ > 0);
}

void Sequence::Handle(const Event& event) {
  switch (event.kind) {
    case Event::kRequest:
      return Serve(*event.request);
    case Event::kStreamEnded:
      return StreamHasEnded() ? Retire([this] { Next(); }) : Next();
    case Event::kCallEnded:
      return OnCallEnded();
  }
}

void Sequence::Serve(Inference& request) {
  // Its client may have sent it again elsewhere, and gone on from there.
  if (request.starts() && request.call() == kUnary && request.is_abandoned()) {
    return Finish(request, absl::CancelledError());
  }
  if (!open()) return Revive(request);
  if (overtaken()) return Retire([this, &request] { Serve(request); });
  if (request.starts()) return Restart(request);
  if (gap_.Blocks(request)) {
    request.failure_known = true;
    return Refuse(request, BehindFailure(request));
  }
  if (!AllowsVersion(request, model_->version)) {
    return Refuse(request, OtherVersion(request, model_->version));
  }
  Run(request);
}

void Sequence::Revive(Inference& request) {
  if (request.starts()) {
    const auto model = FindModel(host_.catalog, request.model_name(), request.model_version());
    const absl::Status status = model.ok() ? Open(request, *model) : model.status();
    return status.ok() ? Run(request) : FailStart(request, status);
  }
  if (table_.closed()) return Refuse(request, Draining());
  if (table_.HasExpired(key_)) {
    return Refuse(request, ExpiredSequence(
                               request, IdleTime(request, host_.scheduler.limits().idle_timeout)));
  }
  const auto model = FindModel(host_.catalog, request.model_name(), request.model_version());
  Refuse(request, model.ok() ? UnknownSequence(request) : model.status());
}

void Sequence::Restart(Inference& request) {
  EndStream(
      [this, &request](const Ending& ending) {
        if (ending.status.ok()) displaced_ = {model_, ending.checkpoint};
        Revive(request);
      },
      /*with_checkpoint=*/true);
}

void Sequence::FailStart(Inference& request, const absl::Status& error) {
  if (const std::optional<Displaced> old = std::exchange(displaced_, std::nullopt)) {
    Open(request, old->model, {.checkpoint = old->checkpoint, .goes_on = true}).IgnoreError();
  }
  Finish(request, error);
}

std::chrono::milliseconds Sequence::IdleTime(const Inference& request,
                                             std::chrono::milliseconds otherwise) const {
  const auto model = FindModel(host_.catalog, request.model_name(), "");
  return model.ok() ? (*model)->triton.idle_time.value_or(otherwise) : otherwise;
}

void Sequence::CountRestart() const {
  ++host_.scheduler.statistics().ForModel(model_->name).sequence_restarts;
}

absl::Status Sequence::Open(Inference& request, std::shared_ptr<const ServedModel> model,
                            OpenOptions options) {
  if (!request.starts() || options.checkpoint.empty()) {
    options.seed = request.seed();
    options.sample_rate = request.stated_rate;
  }
  // A sequence that has no store cannot move, so it stays through a drain.
  options.wants_notice = !keeps_checkpoints();
  options.idle_timeout = model->triton.idle_time;
  options.label = request.label();
  options.caller = request.caller();
  auto stream = host_.scheduler.Open(model, options, shared_from_this());
  request.failure_known |= !stream.ok();
  if (!stream.ok()) return stream.status();
  model_ = std::move(model);
  stream_ = *std::move(stream);
  return absl::OkStatus();
}

void Sequence::Run(Inference& request) {
  gap_ = {};
  if (const absl::Status status = request.FitTo(*model_); !status.ok()) {
    host_.scheduler.statistics().ForModel(model_->name).CountError(status.code());
    return Conclude(request, status);
  }
  if (request.only_ends()) return OnAnswer(request, {});
  // The stream is refusing because it is idle or draining. Serve will find out which.
  if (!host_.scheduler.Submit(*stream_, request)) Retire([this, &request] { Serve(request); });
}

void Sequence::OnAnswer(Request& request, const Answer& answer) {
  auto& inference = static_cast<Inference&>(request);
  if (answer.status.ok()) inference.WriteResponse(*model_, answer);
  inference.failure_known = !answer.status.ok();
  Conclude(inference, ForCaller(host_, answer.status));
}

void Sequence::Conclude(Inference& request, const absl::Status& status) {
  if (status.ok()) {
    const std::string start = request.starts() ? DigestOf(request) : "";
    // A start that is only sent again comes to the same as the first.
    const bool is_retry = std::exchange(lone_start_, start) == start && !start.empty();
    if (std::exchange(displaced_, std::nullopt) && !is_retry) CountRestart();
    if (request.starts()) table_.SetExpired(key_, false);
  }
  if (!IsOver(request, status)) return Finish(request, status);
  EndStream([this, &request, status](const Ending&) {
    status.ok() ? Finish(request, status) : FailStart(request, status);
  });
}

void Sequence::Retire(Then then) {
  EndStream([this, then = std::move(then)](const Ending& ending) {
    table_.SetExpired(key_, absl::IsDeadlineExceeded(ending.status));
    then();
  });
}

void Sequence::EndStream(std::function<void(const Ending&)> then, bool with_checkpoint) {
  const std::shared_ptr<Stream> stream = std::exchange(stream_, nullptr);
  std::unique_lock lock(ending_mutex_);
  const std::optional<Ending> ending = std::exchange(ending_, std::nullopt);
  if (!ending) {
    after_end_ = std::move(then);
    lock.unlock();
    return host_.scheduler.Close(*stream, with_checkpoint || keeps_checkpoints());
  }
  lock.unlock();
  then(*ending);
}

void Sequence::OnEnd(const Ending& ending) {
  std::unique_lock lock(ending_mutex_);
  const auto then = std::exchange(after_end_, nullptr);
  if (!then) ending_ = ending;
  lock.unlock();
  if (then) return then(ending);
  if (table_.Post(*this, {Event::kStreamEnded})) Next();
}

bool Sequence::StreamHasEnded() {
  const std::lock_guard lock(ending_mutex_);
  return ending_.has_value();
}

void Sequence::Finish(Inference& request, const absl::Status& status) {
  if (!status.ok()) gap_.Add(request);
  FinishRequest(host_, request, status, stream_.get());
  Next();
}

void Sequence::Refuse(Inference& request, const absl::Status& error) {
  gap_.Add(request);
  triton::Refuse(host_, request, error, stream_.get());
  Next();
}

}  // namespace runnel::triton

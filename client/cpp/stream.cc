#include "client/cpp/client.h"
#include "client/cpp/router.h"

namespace runnel::client {
namespace {

// Waits for room, has `add` put a command in the journal, and sends it.
template <class Add>
absl::Status Submit(Router& router, const std::shared_ptr<Session>& session, Add add) {
  Router::Guard guard = router.Lock();
  const auto has_room = [&] {
    return session->journal.unanswered() - session->late < session->max_ahead;
  };
  router.Await(guard, *session, [&] { return session->ending || has_room(); });
  if (session->ending && !session->ending->ok()) return *session->ending;
  absl::Status status = add(session->journal);
  if (!status.ok()) return status;
  session->saved = false;
  if (session->chunk_timeout) session->deadlines.push_back(Clock::now() + *session->chunk_timeout);
  if (session->home != nullptr) session->home->CountChunk(!has_room());
  router.Push(session);
  return status;
}

}  // namespace

Stream& Stream::operator=(Stream&& other) noexcept {
  router_.swap(other.router_);
  session_.swap(other.session_);
  return *this;
}

Stream::~Stream() {
  if (session_ == nullptr) return;
  Router::Guard guard = router_->Lock();
  router_->End(session_, absl::OkStatus());
  router_->Await(guard, *session_, [this] { return session_->callbacks_due == 0; });
}

absl::StatusOr<Result> Stream::Process(const Inputs& inputs) {
  const absl::Status status = Send(inputs);
  if (!status.ok()) return status;
  absl::StatusOr<Result> result = Receive();
  if (!result.ok() && !absl::IsDeadlineExceeded(result.status())) Recover();
  return result;
}

absl::Status Stream::Send(const Inputs& inputs) {
  return Submit(*router_, session_, [&](Journal& journal) {
    return journal.AddChunk(inputs, session_->model->inputs);
  });
}

absl::Status Stream::Reset(const Inputs& initial_state) {
  return Submit(*router_, session_,
                [&](Journal& journal) { return journal.AddReset(initial_state); });
}

absl::Status Stream::GetState(const std::vector<std::string>& names) {
  return Submit(*router_, session_, [&](Journal& journal) { return journal.AddGetState(names); });
}

absl::Status Stream::SetState(const Inputs& state) {
  return Submit(*router_, session_, [&](Journal& journal) { return journal.AddSetState(state); });
}

absl::StatusOr<Result> Stream::Receive() {
  if (session_->on_result) return absl::FailedPreconditionError("answers go to on_result");
  Router::Guard guard = router_->Lock();
  router_->Await(guard, *session_,
                 [this] { return !session_->answers.empty() || session_->ending; });
  if (session_->answers.empty()) {
    absl::Status status = session_->ending.value_or(absl::OkStatus());
    status.Update(absl::OutOfRangeError("the stream has no more answers"));
    return status;
  }
  absl::StatusOr<Result> answer = std::move(session_->answers.front());
  session_->answers.pop_front();
  return answer;
}

void Stream::Recover() {
  const Router::Guard guard = router_->Lock();
  session_->journal.Recover();
}

absl::StatusOr<std::string> Stream::Checkpoint() {
  Router::Guard guard = router_->Lock();
  Journal& journal = session_->journal;
  if (journal.closing()) return absl::FailedPreconditionError("the stream is closed");
  session_->saved = true;
  journal.RequestCheckpoint();
  router_->Push(session_);
  router_->Await(guard, *session_, [&] { return !journal.checkpoint_due() || session_->ending; });
  if (!journal.checkpoint_due()) return journal.checkpoint();
  return session_->ending.value_or(absl::FailedPreconditionError("on_result cannot wait"));
}

void Stream::StartClose(std::optional<bool> pad, const Inputs& inputs) {
  const Router::Guard guard = router_->Lock();
  const bool flushes = session_->model->is_pipeline() && !session_->saved;
  const absl::Status padding =
      session_->journal.RequestClose(pad.value_or(flushes), inputs, session_->model->inputs);
  if (!padding.ok()) session_->refused_padding = padding;
  router_->Push(session_);
}

absl::Status Stream::Close() {
  StartClose();
  Router::Guard guard = router_->Lock();
  router_->Await(guard, *session_,
                 [this] { return session_->ending && session_->callbacks_due == 0; });
  return session_->ending.value_or(absl::OkStatus());
}

std::shared_ptr<const ModelDescription> Stream::model() const {
  const Router::Guard guard = router_->Lock();
  return session_->model;
}

int64_t Stream::resumes() const { return session_->resumes; }

absl::Status Stream::status() const {
  const Router::Guard guard = router_->Lock();
  return session_->ending.value_or(absl::OkStatus());
}

}  // namespace runnel::client

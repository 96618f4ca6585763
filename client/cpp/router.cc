#include "client/cpp/router.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "client/cpp/wire.h"

namespace runnel::client {
namespace {

constexpr auto kFirstConnections = std::chrono::milliseconds(200);
constexpr auto kRebalanceInterval = std::chrono::seconds(1);
constexpr auto kNotesInterval = std::chrono::milliseconds(200);
// How late a chunk's deadline may be noticed.
constexpr auto kDeadlineSlack = std::chrono::milliseconds(2);
// Late chunks do not hold up their sender, so this is what bounds their memory.
constexpr int64_t kMostLateChunks = 1024;

}  // namespace

Router::Router(ClientOptions options, const std::vector<Address>& addresses)
    : options_(std::move(options)),
      placer_(options_, pool_, notes_, std::bind_front(&Router::End, this)) {
  Guard guard = Lock();
  pool_.SetAddresses(addresses, options_.connections);
  Maintain();
  event_thread_ = std::thread(&Router::RunEvents, this);
  resolver_thread_ = std::thread(&Router::RunResolver, this);
  const auto wait = std::min(kFirstConnections * options_.connections, options_.connect_timeout);
  pool_changed_.wait_for(guard, wait, [this] { return !pool_.connecting(); });
}

Router::~Router() {
  Guard guard = Lock();
  stopping_ = true;
  pool_changed_.notify_all();
  pool_.ForEachLink([](Link& link) { link.Cancel(); });
  pool_changed_.wait(guard, [this] {
    bool done = true;
    pool_.ForEachLink([&](const Link& link) { done = done && link.done(); });
    return done;
  });
  queue_.Shutdown();
  guard.unlock();
  event_thread_.join();
  resolver_thread_.join();
  notes_.Write(options_);
}

void Router::Admit(const std::shared_ptr<Session>& session) {
  if (session->chunk_timeout) timed_.insert(session);
  placer_.Admit(session);
}

void Router::Push(const std::shared_ptr<Session>& session) {
  if (session->ending) return;
  if (session->home != nullptr) {
    session->home->Wake(*session);
  } else if (session->journal.closing() && session->journal.settled()) {
    return End(session, absl::OkStatus());
  } else {
    placer_.Admit(session);
  }
  if (holds_ == 0) Flush();
}

void Router::End(const std::shared_ptr<Session>& session, const absl::Status& status) {
  if (session->ending) return;
  session->ending = status;
  timed_.erase(session);
  placer_.Remove(session);
  if (status.ok() && !session->refused_padding.ok()) Hand(session, session->refused_padding);
  if (!status.ok() && session->journal.ever_opened()) {
    notes_.Add(LogLevel::kWarning, absl::StrCat("ended: ", status.message()));
    if (session->on_result) Hand(session, status);
  }
  session->changed.notify_all();
  // The router's own thread may be amid a response, which the next read would overwrite.
  if (std::this_thread::get_id() != event_thread_.get_id()) Flush();
}

void Router::OnDescribed(const ModelName& name, const ModelDescription& model) {
  described_[name] = std::make_shared<const ModelDescription>(model);
}

std::shared_ptr<const ModelDescription> Router::described(const ModelName& name) const {
  const auto found = described_.find(name);
  return found == described_.end() ? nullptr : found->second;
}

void Router::Release() {
  --holds_;
  Flush();
}

void Router::Flush() {
  for (Link* link : host_.touched) link->Flush();
  host_.touched.clear();
}

void Router::RunEvents() {
  for (Guard guard = Lock();;) {
    const auto wait =
        stopping_ ? kRebalanceInterval : std::max(maintain_at_, rest_until_) - Clock::now();
    guard.unlock();
    void* tag = nullptr;
    bool ok = false;
    const auto outcome = queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + wait);
    if (outcome == grpc::CompletionQueue::SHUTDOWN) return;
    guard.lock();
    if (outcome == grpc::CompletionQueue::GOT_EVENT) OnComplete(*static_cast<Link::Tag*>(tag), ok);
    if (stopping_) {
      Flush();  // Only a read finds out that a call has ended.
      continue;
    }
    if (Clock::now() >= std::max(maintain_at_, rest_until_)) Maintain();
    Hold();
    RunCallbacks(guard);
    Release();
    if (!notes_.empty() && Clock::now() >= write_notes_at_) WriteNotes(guard);
  }
}

void Router::WriteNotes(Guard& guard) {
  const Notes notes = std::exchange(notes_, {});
  write_notes_at_ = Clock::now() + kNotesInterval;
  guard.unlock();
  notes.Write(options_);
  guard.lock();
}

void Router::RunResolver() {
  Guard guard = Lock();
  while (!pool_changed_.wait_for(guard, options_.resolve_interval, [this] { return stopping_; })) {
    guard.unlock();
    const absl::StatusOr<std::vector<Address>> addresses = Resolve(options_.addresses);
    guard.lock();
    if (addresses.ok()) pool_.SetAddresses(*addresses, options_.connections);
  }
}

void Router::RunCallbacks(Guard& guard) {
  while (!callbacks_.empty()) {
    std::vector<Callback> batch = std::exchange(callbacks_, {});
    guard.unlock();
    for (auto& [session, answer] : batch) session->on_result(std::move(answer));
    guard.lock();
    for (const auto& [session, answer] : batch) {
      if (--session->callbacks_due == 0) session->changed.notify_all();
    }
  }
}

void Router::Maintain() {
  const Clock::time_point now = Clock::now();
  if (now >= watch_at_) {
    pool_.ForEachLink([this](Link& link) {
      if (link.Watch()) placer_.OnSilent(link);
    });
    watch_at_ = now + Clock::duration(options_.silence_timeout) / (Link::kWatchesToSilence + 1);
  }
  if (now >= expire_at_) Expire(now);
  if (now >= rebalance_at_) {
    placer_.Rebalance();
    rebalance_at_ = now + kRebalanceInterval;
  }
  Flush();  // Some links may be about to go.
  const Clock::time_point redial_at = pool_.Maintain(host_);
  maintain_at_ =
      std::min({redial_at, placer_.StepSearches(), watch_at_, expire_at_, now + kNotesInterval});
  // With thousands of connections, doing this after each event would leave no time for answers.
  constexpr std::chrono::microseconds kLong{100};
  constexpr Clock::duration kLongestRest = std::chrono::milliseconds(20);
  const Clock::duration took = Clock::now() - now;
  if (took > kLong) rest_until_ = now + took + std::min(3 * took, kLongestRest);
}

void Router::Expire(Clock::time_point now) {
  expire_at_ = Clock::time_point::max();
  std::vector<std::shared_ptr<Session>> hopeless;
  for (const std::shared_ptr<Session>& session : timed_) {
    const std::chrono::milliseconds timeout = session->chunk_timeout.value_or(kRebalanceInterval);
    std::deque<Clock::time_point>& deadlines = session->deadlines;
    for (; !deadlines.empty() && deadlines.front() <= now; deadlines.pop_front()) {
      ++session->late;
      Hand(session, absl::DeadlineExceededError(
                        absl::StrCat("the chunk had no answer in ", timeout.count() / 1000.0,
                                     " s. It will still run; do not send it again")));
    }
    if (session->late > kMostLateChunks) hopeless.push_back(session);
    expire_at_ = std::min(expire_at_, deadlines.empty() ? now + timeout : deadlines.front());
  }
  expire_at_ = std::max(expire_at_, now + kDeadlineSlack);
  for (const std::shared_ptr<Session>& session : hopeless) {
    End(session, absl::UnavailableError(absl::StrCat("more than ", kMostLateChunks,
                                                     " chunks are past their deadline")));
  }
}

void Router::OnComplete(const Link::Tag& tag, bool ok) {
  Link& link = *tag.link;
  const bool ended = link.OnComplete(tag.step, ok);
  if (ended && !stopping_) placer_.OnLinkDown(link);
  if (tag.step == Link::Step::kStart || ended || link.done()) {
    maintain_at_ = {};
    pool_changed_.notify_all();
  }
  if (tag.step != Link::Step::kRead || !ok) return;
  for (v1::Event& event : *link.response().mutable_events()) {
    // Copies of the pointers, since the event may take the session off the link.
    if (const auto open = link.sessions().find(event.stream()); open != link.sessions().end()) {
      const std::shared_ptr<Session> session = open->second;
      const absl::Status status = OnEvent(session, event);
      if (status.ok()) continue;
      if (!IsTransient(status)) {
        End(session, status);
        continue;
      }
      link.Evict(session->id);
      placer_.OnLost(session, status);
      maintain_at_ = {};
    } else if (const auto offer = link.offers().find(event.stream());
               offer != link.offers().end()) {
      OnOfferEvent(std::shared_ptr(offer->second), event);
    }
  }
}

void Router::OnOfferEvent(const std::shared_ptr<Session>& session, const v1::Event& event) {
  if (event.has_opened()) placer_.OnOpened(session, event.opened());
  if (event.has_closed()) placer_.OnRefused(*session, event.closed());
  if (session->chunk_timeout) expire_at_ = {};
  if (session->chunk_timeout || session->search != nullptr) maintain_at_ = {};
  session->changed.notify_all();
}

absl::Status Router::OnEvent(const std::shared_ptr<Session>& session, v1::Event& event) {
  Journal& journal = session->journal;
  if (event.has_result()) {
    const absl::StatusOr<bool> is_new = journal.OnResult(event.result().sequence());
    if (!is_new.ok()) return is_new.status();
    if (*is_new) {
      absl::StatusOr<Result> result = session->codec->Read(event.result());
      if (!result.ok()) return result.status();
      Deliver(session, std::move(result));
    }
  } else if (event.has_checkpoint()) {
    journal.OnCheckpoint(*event.mutable_checkpoint());
    placer_.OnCheckpoint(*session);
    session->changed.notify_all();
  } else if (event.has_failure()) {
    const absl::StatusOr<std::vector<absl::Status>> errors = journal.OnFailure(event.failure());
    if (!errors.ok()) return errors.status();
    for (const absl::Status& error : *errors) Deliver(session, error);
  } else if (event.has_notice()) {
    placer_.OnNotice(session, FromWire(event.notice().code(), event.notice().message()));
    maintain_at_ = {};
  } else if (event.has_closed()) {
    v1::Closed& closed = *event.mutable_closed();
    if (closed.has_checkpoint()) journal.OnCheckpoint(*closed.mutable_checkpoint());
    placer_.OnClosed(session, FromWire(closed.code(), closed.message()));
    if (closed.code() != 0) maintain_at_ = {};
    session->changed.notify_all();
  }
  if (session->home != nullptr && journal.Peek() != nullptr) session->home->Wake(*session);
  return absl::OkStatus();
}

void Router::Deliver(const std::shared_ptr<Session>& session, absl::StatusOr<Result> answer) {
  session->last_search = nullptr;
  if (answer.ok() && answer->count > 0) {
    const Update missed = std::exchange(session->missed_update, Update::kNone);
    if (missed != Update::kNone && answer->update != Update::kRestart) answer->update = missed;
    if (session->late > 0) session->missed_update = answer->update;
  }
  if (session->late > 0) {
    --session->late;
    return;
  }
  if (!session->deadlines.empty()) session->deadlines.pop_front();
  Hand(session, std::move(answer));
}

void Router::Hand(const std::shared_ptr<Session>& session, absl::StatusOr<Result> answer) {
  if (session->on_result) {
    ++session->callbacks_due;
    callbacks_.push_back({session, std::move(answer)});
  } else {
    session->answers.push_back(std::move(answer));
  }
  session->changed.notify_all();
}

}  // namespace runnel::client

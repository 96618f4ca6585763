#include "client/cpp/placer.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "client/cpp/wire.h"

namespace runnel::client {
namespace {

// Streams that wait look again this often, and less often when they are many.
constexpr auto kSearchInterval = std::chrono::milliseconds(10);
constexpr auto kSearchIntervalForEach = std::chrono::microseconds(10);
// How long a move waits for a new checkpoint, which spares the next server a replay.
constexpr auto kCheckpointWait = std::chrono::milliseconds(500);
// An overloaded server repeats its notice sooner than this, for as long as it holds.
constexpr auto kNoticeLasts = std::chrono::seconds(2);
constexpr Clock::time_point kForGood = Clock::time_point::max();
// A new server is filled by degrees.
constexpr int kMovesAtOnce = 200;
// One address may be a load balancer, with the stream's weights behind another connection.
constexpr int kConnectionsToTry = 3;

Wish WishOf(const Session& session, v1::Accept accept) {
  return {session.codec ? std::hash<std::string>()(session.codec->identity()) : 0, accept};
}

bool IsServed(const Session& session) { return session.home != nullptr && !session.home->silent(); }

const std::string& SocketOf(const Link& link) { return link.endpoint().address().socket; }

// A server of release 0.1.0 does not say in Opened, so its list has to.
const v1::Model* ModelIn(const v1::Opened& opened, const Link& link, const std::string& name) {
  if (opened.has_model()) return &opened.model();
  for (const v1::Model& model : link.listing().models()) {
    if (model.name() == name && model.version() == opened.version()) return &model;
  }
  return nullptr;
}

void SendOpen(Session& session) {
  Search& search = *session.search;
  search.sent = true;
  search.target->Open(search.id, session.journal.Offer(search.accept));
}

void Withdraw(Session& session, bool evict = true) {
  Search& search = *session.search;
  if (Link* target = std::exchange(search.target, nullptr)) {
    evict ? target->Evict(search.id) : target->Detach(search.id);
  }
  search.sent = false;
  search.retry_at = {};
  session.journal.Withdraw();
}

void LeaveHome(Session& session) {
  std::exchange(session.home, nullptr)->Detach(session.id);
  session.journal.OnLost();
}

}  // namespace

Search& Placer::SearchOf(const SessionPtr& session) {
  if (session->search == nullptr) {
    session->search = std::make_unique<Search>();
    if (session->home != nullptr) session->search->source = SocketOf(*session->home);
    searching_.insert(session);
  }
  return *session->search;
}

void Placer::StopSearch(const SessionPtr& session) {
  if (session->search == nullptr) return;
  Withdraw(*session);
  session->search = nullptr;
  searching_.erase(session);
}

void Placer::Admit(const SessionPtr& session) {
  if (session->home != nullptr || session->search != nullptr) return;
  const Clock::time_point now = Clock::now();
  SearchOf(session).since = now;
  Step(session, now);
}

void Placer::Remove(const SessionPtr& session) {
  if (Link* home = std::exchange(session->home, nullptr)) home->Evict(session->id);
  StopSearch(session);
}

Clock::time_point Placer::StepSearches() {
  const Clock::time_point now = Clock::now();
  const auto pause = kSearchInterval + kSearchIntervalForEach * std::ssize(searching_);
  std::vector<SessionPtr> due;
  for (const SessionPtr& session : searching_) {
    if (now >= session->search->retry_at && !session->search->sent) due.push_back(session);
  }
  for (const SessionPtr& session : due) {
    session->search->retry_at = now + Jittered(pause);
    Step(session, now);
  }
  return searching_.empty() ? Clock::time_point::max() : now + kSearchInterval;
}

void Placer::Step(const SessionPtr& session, Clock::time_point now) {
  Search& search = *session->search;
  const Journal& journal = session->journal;
  if (search.target != nullptr) return SendOpen(*session);
  if (IsServed(*session)) return StepWhileServed(session, now);
  if (journal.closing() && journal.settled()) return end_(session, absl::OkStatus());
  const bool resuming = journal.ever_opened();
  const auto timeout = resuming ? options_.resume_timeout : options_.connect_timeout;
  if (session->home == nullptr && now - search.since > timeout) {
    const absl::Status why = search.last_error.ok() ? pool_.last_error() : search.last_error;
    return end_(session, {why.code(), absl::StrCat("no server ", resuming ? "resumed" : "opened",
                                                   " the stream in ", timeout.count() / 1000.0,
                                                   " s: ", why.message())});
  }
  const absl::StatusOr<Choice> choice = search.Choose(pool_, session->home);
  if (choice.ok()) {
    if (choice->endpoint != nullptr) Offer(session, *choice, /*fresh=*/false);
  } else if (session->home == nullptr) {
    end_(session, choice.status());
  } else {
    // Its own server may yet wake.
    search.refusals.clear();
    search.retry_at = now + search.backoff.Next();
  }
}

void Placer::StepWhileServed(const SessionPtr& session, Clock::time_point now) {
  Search& search = *session->search;
  if (now >= search.notice_until) return StopSearch(session);
  search.refusals.clear();
  const Wish wish = WishOf(*session, v1::ACCEPT_SAME_WEIGHTS);
  Endpoint* willing =
      pool_.Best(session->home, [&](const Endpoint& each) { return each.MayAsk(wish, now); });
  if (willing != nullptr) Offer(session, {willing}, /*fresh=*/search.notice_until == kForGood);
}

void Placer::Offer(const SessionPtr& session, const Choice& choice, bool fresh) {
  Search& search = *session->search;
  Journal& journal = session->journal;
  search.target = choice.endpoint->accepting();
  search.id = search.target->Reserve(session);
  search.accept = choice.accept;
  choice.endpoint->OnAsked(WishOf(*session, choice.accept));
  if (!fresh || journal.answered_since_checkpoint() == 0) return SendOpen(*session);
  if (!journal.checkpoint_due()) journal.RequestCheckpoint();
  session->home->Wake(*session);
  search.retry_at = Clock::now() + kCheckpointWait;
}

void Placer::Rebalance() {
  const Clock::time_point now = Clock::now();
  // The loads that the inviting servers will have once the moves are made, from the lightest.
  std::multimap<double, Endpoint*> targets;
  pool_.ForEachEndpoint([&](Endpoint& endpoint) {
    if (endpoint.inviting(now)) targets.emplace(endpoint.load(), &endpoint);
  });
  pool_.ForEachEndpoint([&](const Endpoint& source) {
    const double load = source.load();
    int moves = 0;
    for (const auto& link : source.links()) {
      for (const auto& [id, session] : link->sessions()) {
        const auto too_heavy =
            source.listed() ? targets.lower_bound(load - moves - 1) : targets.end();
        if (too_heavy == targets.begin() || moves == kMovesAtOnce) return;
        const Journal& journal = session->journal;
        if (!journal.resumable() || journal.closing() || session->search != nullptr) continue;
        const Wish wish = WishOf(*session, v1::ACCEPT_UNSPECIFIED);
        const auto target = std::find_if(targets.begin(), too_heavy, [&](const auto& each) {
          return each.second->MayAsk(wish, now);
        });
        if (target == too_heavy) continue;
        SearchOf(session).reason =
            source.listed() ? "to spread the load" : "its name has dropped it";
        Offer(session, {target->second, v1::ACCEPT_UNSPECIFIED}, /*fresh=*/true);
        auto heavier = targets.extract(target);
        ++heavier.key();
        targets.insert(std::move(heavier));
        ++moves;
      }
    }
  });
}

void Placer::OnSilent(Link& link) {
  const std::string reason = "the server does not answer";
  const absl::Status why = FromGrpc({grpc::UNAVAILABLE, reason}, link.endpoint().address());
  // Behind a load balancer, a new connection reaches another server.
  link.Retire();
  for (const auto& [id, session] : Link::Sessions(link.offers())) {
    Withdraw(*session);
    session->search->last_error = why;
    session->search->refusals[SocketOf(link)] = {why};
  }
  for (const auto& [id, session] : link.sessions()) {
    notes_.Add(LogLevel::kWarning, "got no word from " + SocketOf(link));
    if (!session->journal.resumable()) continue;
    Search& search = SearchOf(session);
    search.reason = reason;
    search.since = Clock::now();
    search.retry_at = {};
    search.refusals[SocketOf(link)] = {why};
  }
}

void Placer::OnLinkDown(Link& link) {
  const absl::Status why = link.status();
  const auto cause = absl::StripPrefix(why.message(), link.endpoint().address().authority + ": ");
  link.endpoint().OnLinkDown(link);
  for (const auto& [id, session] : Link::Sessions(link.offers())) {
    Withdraw(*session);
    session->search->last_error = why;
    session->search->retry_at = Clock::now() + session->search->backoff.Next();
  }
  for (const auto& [id, session] : Link::Sessions(link.sessions())) {
    notes_.Add(LogLevel::kWarning, absl::StrCat("lost ", SocketOf(link), ": ", cause));
    OnLost(session, why);
  }
}

void Placer::OnCheckpoint(Session& session) {
  const Search* search = session.search.get();
  if (search != nullptr && search->target != nullptr && !search->sent) SendOpen(session);
}

void Placer::OnNotice(const SessionPtr& session, const absl::Status& why) {
  session->home->endpoint().OnNoRoom(*session->home, why);
  if (!session->journal.resumable()) return;
  Search& search = SearchOf(session);
  if (search.notice_until == kForGood) return;
  search.notice_until = absl::IsResourceExhausted(why) ? Clock::now() + kNoticeLasts : kForGood;
  search.reason = std::string(why.message());
}

void Placer::OnClosed(const SessionPtr& session, const absl::Status& why) {
  Link& link = *session->home;
  const bool idle = absl::IsDeadlineExceeded(why);
  if (why.ok() || (idle && session->journal.resumable() && !session->waiting())) {
    LeaveHome(*session);
    return why.ok() ? end_(session, why) : StopSearch(session);
  }
  if (!idle) link.endpoint().OnNoRoom(link, why);
  OnLost(session, why);
  if (!idle && session->search != nullptr) session->search->refusals[SocketOf(link)] = {why};
}

void Placer::OnLost(const SessionPtr& session, const absl::Status& why) {
  const Journal& journal = session->journal;
  Search& search = SearchOf(session);
  LeaveHome(*session);
  if (journal.closing() && journal.settled()) return end_(session, absl::OkStatus());
  if (!journal.resumable()) return end_(session, why);
  search.reason = std::string(why.message());
  search.last_error = why;
  search.since = Clock::now();
  search.refusals.clear();
  // A server that is only busy is worth waiting for.
  if (session->last_search != nullptr && !absl::IsResourceExhausted(why)) {
    search.since = session->last_search->since;
    search.backoff = session->last_search->backoff;
  }
  search.retry_at = Clock::now() + search.backoff.Next();
}

void Placer::OnOpened(const SessionPtr& session, const v1::Opened& opened) {
  Journal& journal = session->journal;
  Link& link = *session->search->target;
  const v1::Model* model = ModelIn(opened, link, session->model_name);
  if (model == nullptr) {
    link.Retire();
    return Withdraw(*session);
  }
  if (opened.max_message_bytes() != 0 && !journal.Fits(opened.max_message_bytes())) {
    link.Evict(session->search->id);
    return Refuse(*session, {absl::InvalidArgumentError(link.endpoint().address().authority +
                                                        " takes no chunks so large")});
  }
  const bool resuming = journal.ever_opened();
  const bool needless_update = opened.update() != v1::ON_UPDATE_UNSPECIFIED && IsServed(*session);
  if (needless_update || !journal.OnOpened(opened)) return Withdraw(*session);

  std::unique_ptr<Search> search = std::move(session->search);
  searching_.erase(session);
  link.endpoint().OnTaken(WishOf(*session, search->accept));
  const bool had_home = session->home != nullptr;
  if (had_home) session->home->Evict(session->id);
  link.Attach(search->id);
  Adopt(*session, *model);
  if (resuming) {
    ++resumes_;
    ++session->resumes;
    NoteMove(*search, link, opened.update());
  }
  session->last_search = had_home || journal.unanswered() == 0 ? nullptr : std::move(search);
}

void Placer::OnRefused(Session& session, const v1::Closed& closed) {
  const bool updates = closed.on_update() == v1::ON_UPDATE_KEEP ||
                       (closed.on_update() == v1::ON_UPDATE_RESTART && session.allow_restart);
  Refuse(session, {FromWire(closed.code(), closed.message()), updates});
}

void Placer::Refuse(Session& session, Refusal refusal) {
  Search& search = *session.search;
  Link& link = *search.target;
  Withdraw(session, /*evict=*/false);
  search.last_error = refusal.error;
  const bool resuming = session.journal.ever_opened();
  if (IsTransient(refusal.error)) {
    link.endpoint().OnNoRoom(link, refusal.error);
    // A server that is only busy is worth waiting for.
    if (absl::IsResourceExhausted(refusal.error) && resuming) search.since = Clock::now();
    if (search.accept == v1::ACCEPT_UPDATE && !absl::IsUnavailable(refusal.error)) return;
  } else if (resuming) {
    link.endpoint().OnLacking(WishOf(session, search.accept));
    if (search.accept == v1::ACCEPT_UNSPECIFIED) return;
    if (search.accept == v1::ACCEPT_UPDATE) {
      refusal.updates = false;
    } else if (TriesAnotherConnection(link, session)) {
      return;
    }
  }
  search.refusals[SocketOf(link)] = std::move(refusal);
}

bool Placer::TriesAnotherConnection(Link& link, Session& session) {
  if (!pool_.has_one_address()) return false;
  if (IsServed(session)) return link.endpoint().TryAnotherConnection(link, /*at_once=*/false);
  return ++session.search->connections_tried < kConnectionsToTry &&
         link.endpoint().TryAnotherConnection(link, /*at_once=*/true);
}

void Placer::Adopt(Session& session, const v1::Model& model) {
  const std::string identity = model.SerializeAsString();
  if (session.codec != nullptr && session.codec->identity() == identity) return;
  auto& [known, codec] = last_adopted_;
  if (codec == nullptr || known != session.model || codec->identity() != identity) {
    known = session.model;
    codec = std::make_shared<const Codec>(model, known.get());
  }
  session.codec = codec;
  session.model = codec->model();
}

void Placer::NoteMove(const Search& search, const Link& link, v1::OnUpdate update) {
  const std::string route =
      absl::StrCat(search.source.empty() ? "" : "from " + search.source + " ", "to ",
                   SocketOf(link), search.reason.empty() ? "" : ": ", search.reason);
  if (update == v1::ON_UPDATE_RESTART) {
    notes_.Add(LogLevel::kWarning, "restarted with a new model, on moving " + route);
  } else if (update == v1::ON_UPDATE_KEEP) {
    notes_.Add(LogLevel::kWarning, "took state to a new model, on moving " + route);
  } else if (!search.source.empty()) {
    notes_.Add(LogLevel::kInfo, "moved " + route);
  }
}

}  // namespace runnel::client

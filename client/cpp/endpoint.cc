#include "client/cpp/endpoint.h"

#include <algorithm>

namespace runnel::client {
namespace {

constexpr auto kShunFor = std::chrono::seconds(20);
constexpr size_t kMaxLinks = 4;
// How often one stream asks a server that has no room, and one that lacks its model.
constexpr auto kRoomInterval = std::chrono::milliseconds(50);
constexpr auto kModelInterval = std::chrono::seconds(1);
// The time that a new connection is given, to come up and to show what is behind it.
constexpr auto kConnectionTime = std::chrono::seconds(1);

}  // namespace

Endpoint::Endpoint(Address address) : address_(std::move(address)), room_(kRoomInterval) {}

Clock::time_point Endpoint::Maintain(LinkHost& host) {
  const Clock::time_point now = Clock::now();
  std::erase_if(links_, [](const std::unique_ptr<Link>& link) { return link->done(); });
  std::erase_if(models_, [now](const auto& entry) { return entry.second.open(now); });
  for (const auto& link : links_) {
    if (!listed_ && link->sessions().empty()) link->Retire();
  }
  if (!listed_ || connecting() || accepting() != nullptr) return Clock::time_point::max();

  if (!redial_at_) redial_at_ = now + backoff_.Next();
  if (now < *redial_at_) return *redial_at_;
  redial_at_.reset();
  dialled_at_ = now;
  auto link = std::make_unique<Link>(*this, host);
  if (absl::Status status = link->Start(); !status.ok()) {
    last_error_ = std::move(status);
    return now;
  }
  links_.push_back(std::move(link));
  return Clock::time_point::max();
}

bool Endpoint::MayAsk(const Wish& wish, Clock::time_point now) const {
  const auto found = models_.find(wish);
  return room_.passable(now) && (found == models_.end() || found->second.passable(now));
}

void Endpoint::OnAsked(const Wish& wish) {
  room_.OnPassed();
  if (const auto found = models_.find(wish); found != models_.end()) found->second.OnPassed();
}

void Endpoint::OnTaken(const Wish& wish) {
  backoff_.Reset();
  models_.erase(wish);
  room_.OnTaken();
}

void Endpoint::OnNoRoom(Link& link, const absl::Status& why) {
  room_.OnRefused();
  if (absl::IsUnavailable(why)) return link.Retire();
  shun_until_ = Clock::now() + kShunFor;
  TryAnotherConnection(link, /*at_once=*/false);
}

void Endpoint::OnLacking(const Wish& wish) {
  models_.try_emplace(wish, kModelInterval).first->second.OnRefused();
}

void Endpoint::OnLinkDown(const Link& link) {
  last_error_ = link.status();
  if (!link.retired()) models_.clear();
}

bool Endpoint::Recheck(Clock::time_point since) {
  const auto silent = [](const auto& link) { return link->silent(); };
  if (!listed_ || accepting() != nullptr || std::ranges::any_of(links_, silent)) return false;
  if (connecting()) return Clock::now() - dialled_at_ < kConnectionTime;
  if (dialled_at_ < since) redial_at_ = Clock::time_point();
  return dialled_at_ < since;
}

bool Endpoint::TryAnotherConnection(Link& link, bool at_once) {
  const Clock::time_point now = Clock::now();
  const bool due = at_once || now - link.started_at() >= kConnectionTime;
  if (due && link.accepting() && links_.size() < kMaxLinks) {
    link.Retire();
    backoff_.Reset();
  }
  return link.retired();
}

Link* Endpoint::accepting() const {
  return !links_.empty() && links_.back()->accepting() ? links_.back().get() : nullptr;
}

double Endpoint::load() const {
  size_t streams = 0;
  for (const auto& link : links_) streams += link->sessions().size() + link->offers().size();
  return static_cast<double>(streams) + tie_break_;
}

}  // namespace runnel::client

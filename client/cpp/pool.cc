#include "client/cpp/pool.h"

#include <algorithm>
#include <tuple>

namespace runnel::client {

void Pool::SetAddresses(const std::vector<Address>& addresses, int connections) {
  for (auto& [key, endpoint] : endpoints_) endpoint.set_listed(false);
  for (const Address& address : addresses) {
    for (int i = 0; i < connections; ++i) {
      endpoints_.try_emplace({address.socket, i}, address).first->second.set_listed(true);
    }
  }
  has_one_address_ = std::ranges::all_of(
      addresses, [&](const Address& each) { return each.socket == addresses[0].socket; });
}

Clock::time_point Pool::Maintain(LinkHost& host) {
  Clock::time_point next = Clock::time_point::max();
  for (auto& [key, endpoint] : endpoints_) {
    next = std::min(next, endpoint.Maintain(host));
  }
  std::erase_if(endpoints_, [](const auto& entry) {
    return !entry.second.listed() && entry.second.links().empty();
  });
  return next;
}

Endpoint* Pool::Best(const Link* besides, absl::FunctionRef<bool(const Endpoint&)> suits) {
  const Clock::time_point now = Clock::now();
  Endpoint* best = nullptr;
  std::tuple<bool, bool, double> least;
  for (auto& [key, endpoint] : endpoints_) {
    const Link* link = endpoint.accepting();
    if (link == nullptr || link == besides || !suits(endpoint)) continue;
    const std::tuple cost(!endpoint.inviting(now), !endpoint.room().passable(now), endpoint.load());
    if (best == nullptr || cost < least) {
      best = &endpoint;
      least = cost;
    }
  }
  return best;
}

bool Pool::Recheck(Clock::time_point since) {
  bool expected = false;
  for (auto& [key, endpoint] : endpoints_) expected = endpoint.Recheck(since) || expected;
  return expected;
}

bool Pool::connecting() const {
  return std::any_of(endpoints_.begin(), endpoints_.end(),
                     [](const auto& entry) { return entry.second.connecting(); });
}

absl::Status Pool::last_error() const {
  absl::Status status;
  for (const auto& [key, endpoint] : endpoints_) status.Update(endpoint.last_error());
  status.Update(absl::UnavailableError("no server has answered"));
  return status;
}

}  // namespace runnel::client

#include "client/cpp/search.h"

#include "client/cpp/pool.h"

namespace runnel::client {

absl::StatusOr<Choice> Search::Choose(Pool& pool, const Link* home) const {
  const Clock::time_point now = Clock::now();
  const auto refusal_of = [this](const Endpoint& endpoint) {
    const auto found = refusals.find(endpoint.address().socket);
    return found == refusals.end() ? nullptr : &found->second;
  };
  // Takes a test of a refusal, and of whether it is this stream's turn to ask again.
  const auto best = [&](auto suits) {
    return pool.Best(home, [&](const Endpoint& endpoint) {
      return suits(*refusal_of(endpoint), endpoint.room().passable(now));
    });
  };
  Endpoint* untried = pool.Best(home, [&](const auto& each) { return !refusal_of(each); });
  if (untried != nullptr) return Choice{untried};

  // A busy server has the weights, and is waited for. A draining one is as good as gone.
  const Endpoint* busy = best([](auto& why, bool) { return absl::IsResourceExhausted(why.error); });
  const Endpoint* firm = best([](auto& why, bool) { return !IsTransient(why.error); });
  if (firm == nullptr || busy != nullptr || pool.Recheck(since)) {
    return Choice{best([](auto& why, bool turn) { return IsTransient(why.error) && turn; })};
  }
  if (best([](auto& why, bool) { return why.updates; }) != nullptr) {
    return Choice{best([](auto& why, bool turn) { return why.updates && turn; }),
                  v1::ACCEPT_UPDATE};
  }
  // A server that has the model says more than one that has not.
  const Endpoint* telling =
      best([](auto& why, bool) { return !IsTransient(why.error) && !absl::IsNotFound(why.error); });
  return refusal_of(telling != nullptr ? *telling : *firm)->error;
}

}  // namespace runnel::client

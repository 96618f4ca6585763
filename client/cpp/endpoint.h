// One address, the calls to it, and what it has lately refused.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/cpp/backoff.h"
#include "client/cpp/gate.h"
#include "client/cpp/link.h"

namespace runnel::client {

// The same for the streams that a server would take or refuse alike: a hash of their model's
// description, and how far another may differ.
using Wish = std::pair<size_t, v1::Accept>;

// Keeps one call that accepts streams, and older ones until their streams have left. Guarded by
// the router's mutex.
class Endpoint {
 public:
  explicit Endpoint(Address address);

  // Drops finished calls, and starts one if it is time. Returns when to call again.
  Clock::time_point Maintain(LinkHost& host);

  // Whether it is the turn of a stream that can wait.
  bool MayAsk(const Wish& wish, Clock::time_point now) const;
  void OnAsked(const Wish& wish);
  void OnTaken(const Wish& wish);
  // The server is draining or busy, and has refused a stream or asked one to leave.
  void OnNoRoom(Link& link, const absl::Status& why);
  void OnLacking(const Wish& wish);
  void OnLinkDown(const Link& link);
  // Makes sure that an address with no call is dialled after `since`. True until it is.
  bool Recheck(Clock::time_point since);
  // Behind a load balancer, only that can reach another server. False if none is made.
  bool TryAnotherConnection(Link& link, bool at_once);
  // Whether the names still resolve to this address.
  void set_listed(bool listed) { listed_ = listed; }

  const Address& address() const { return address_; }
  const std::vector<std::unique_ptr<Link>>& links() const { return links_; }
  // Null while no call takes streams.
  Link* accepting() const;
  bool connecting() const { return !links_.empty() && links_.back()->connecting(); }
  bool listed() const { return listed_; }
  // Whether to bring streams here by choice.
  bool inviting(Clock::time_point now) const {
    return listed_ && accepting() && now >= shun_until_;
  }
  const Gate& room() const { return room_; }
  // The streams here, plus a fixed random fraction. That breaks ties differently in each client, so
  // that clients with one stream each spread too.
  double load() const;
  const absl::Status& last_error() const { return last_error_; }

 private:
  const Address address_;
  const double tie_break_ = RandomFraction();
  std::vector<std::unique_ptr<Link>> links_;
  bool listed_ = true;
  Gate room_;
  // For each model that the server has lacked.
  std::map<Wish, Gate> models_;
  Backoff backoff_;
  std::optional<Clock::time_point> redial_at_;
  Clock::time_point dialled_at_;
  Clock::time_point shun_until_;
  absl::Status last_error_;
};

}  // namespace runnel::client

// One address, and the calls to it.
#pragma once

#include <memory>
#include <vector>

#include "client/cpp/backoff.h"
#include "client/cpp/link.h"

namespace runnel::client {

// Keeps one call that accepts streams, and older ones until their streams have left. Guarded by
// the router's mutex.
class Endpoint {
 public:
  explicit Endpoint(Address address) : address_(std::move(address)) {}

  // Drops finished calls, and starts one if it is time. Returns when to call again.
  Clock::time_point Maintain(const ClientOptions& options, grpc::CompletionQueue& queue);

  // A stream was opened here.
  void OnAccepted() { backoff_.Reset(); }
  // A stream was refused or handed back on `link`.
  void OnRefused(Link& link, const absl::Status& why);
  // Whether the names still resolve to this address.
  void set_listed(bool listed) { listed_ = listed; }

  const Address& address() const { return address_; }
  const std::vector<std::unique_ptr<Link>>& links() const { return links_; }
  // Null while no call takes streams.
  Link* accepting() const;
  bool connecting() const { return !links_.empty() && links_.back()->connecting(); }
  bool listed() const { return listed_; }
  // Whether to bring streams here by choice.
  bool inviting() const { return listed_ && accepting() != nullptr && Clock::now() >= shun_until_; }
  // The streams here, plus a fixed random fraction. That breaks ties differently in each client, so
  // that clients with one stream each spread too.
  double load() const;
  const absl::Status& last_error() const { return last_error_; }

 private:
  const Address address_;
  const double tie_break_ = RandomFraction();
  std::vector<std::unique_ptr<Link>> links_;
  bool listed_ = true;
  Backoff backoff_;
  std::optional<Clock::time_point> redial_at_;
  Clock::time_point shun_until_;
  absl::Status last_error_;
};

}  // namespace runnel::client

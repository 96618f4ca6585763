// The servers that a client knows.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "client/cpp/endpoint.h"

namespace runnel::client {

// Guarded by the router's mutex.
class Pool {
 public:
  void SetAddresses(const std::vector<Address>& addresses, int connections);
  // Keeps a call open to each address. Returns when to call again.
  Clock::time_point Maintain(LinkHost& host);

  // The best that `suits` and has a call that takes streams, or null.
  Endpoint* Best(const Link* besides, absl::FunctionRef<bool(const Endpoint&)> suits);

  bool connecting() const;
  // Whether a server that is out of reach may be within it in a moment. See Endpoint::Recheck.
  bool Recheck(Clock::time_point since);
  // Whether the names resolve to just one, which may be a load balancer.
  bool has_one_address() const { return has_one_address_; }
  // Why a server is out of reach.
  absl::Status last_error() const;

  template <class Visit>
  void ForEachEndpoint(Visit visit) {
    for (auto& [key, endpoint] : endpoints_) visit(endpoint);
  }
  template <class Visit>
  void ForEachLink(Visit visit) const {
    for (const auto& [key, endpoint] : endpoints_) {
      for (const auto& link : endpoint.links()) visit(*link);
    }
  }

 private:
  // By socket, and by the number of the connection to it.
  std::map<std::pair<std::string, int>, Endpoint> endpoints_;
  bool has_one_address_ = false;
};

}  // namespace runnel::client

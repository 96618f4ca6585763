// Binds an address, in the same way for every port of the server.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

namespace runnel {

// Non-blocking TCP sockets that listen on one port: one for each address that the host has. Both
// 0.0.0.0 and [::] mean every interface, over IPv4 and IPv6 as far as the machine has them.
class ListeningSockets {
 public:
  // `address` is HOST:PORT, where port 0 picks a free one. An error names the `flag` to change.
  static absl::StatusOr<ListeningSockets> Bind(const std::string& address, const char* flag);

  ListeningSockets(ListeningSockets&&) = default;
  ~ListeningSockets();

  const std::vector<int>& descriptors() const { return descriptors_; }
  int port() const { return port_; }
  // Connections inherit it.
  void SetOption(int level, int name, int value) const;

 private:
  ListeningSockets() = default;
  // Returns an errno. Succeeds if some address is this machine's, and none is in use.
  int Add(const std::string& host);

  std::vector<int> descriptors_;
  int port_ = 0;
};

}  // namespace runnel

#include "server/rpc/sockets.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <charconv>
#include <filesystem>
#include <system_error>

namespace runnel {
namespace {

int NumberIn(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

}  // namespace

std::map<int, int64_t> BytesReceivedByPeerPort() {
  std::map<int, int64_t> received;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    const int socket = NumberIn(entry->path().filename().native());
    tcp_info info{};
    socklen_t info_size = sizeof info;
    // An IPv4 address has its port at the same place.
    sockaddr_in6 peer{};
    socklen_t peer_size = sizeof peer;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &info_size) == 0 &&
        getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &peer_size) == 0) {
      received[ntohs(peer.sin6_port)] += static_cast<int64_t>(info.tcpi_bytes_received);
    }
  }
  return received;
}

int PeerPort(std::string_view peer) {
  return peer.starts_with("ipv") ? NumberIn(peer.substr(peer.rfind(':') + 1)) : 0;
}

}  // namespace runnel

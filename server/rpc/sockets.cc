#include "server/rpc/sockets.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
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

// `get` is getsockname or getpeername.
int PortOf(int socket, decltype(getsockname) get) {
  // An IPv4 address has its port at the same place.
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  return get(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0 ? ntohs(address.sin6_port)
                                                                        : 0;
}

}  // namespace

void ForEachConnection(int port, const std::function<void(const Connection&)>& visit) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    // A copy, since gRPC may close its own at any time, and the number be used again.
    const int socket = fcntl(NumberIn(entry->path().filename().native()), F_DUPFD_CLOEXEC, 0);
    if (socket < 0) continue;
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
        PortOf(socket, getsockname) == port) {
      int unread = 0;
      ioctl(socket, FIONREAD, &unread);
      const Connection connection{
          .socket = socket,
          .peer_port = PortOf(socket, getpeername),
          .bytes_received = static_cast<int64_t>(info.tcpi_bytes_received),
          .quiet_for = std::chrono::milliseconds(
              unread > 0 ? 0 : std::min(info.tcpi_last_data_recv, info.tcpi_last_data_sent))};
      if (connection.peer_port != 0) visit(connection);
    }
    close(socket);
  }
}

int PeerPort(std::string_view peer) {
  return peer.starts_with("ipv") ? NumberIn(peer.substr(peer.rfind(':') + 1)) : 0;
}

}  // namespace runnel

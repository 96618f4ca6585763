#include "server/net/delivery.h"

#include <linux/tcp.h>
#include <netinet/in.h>

namespace runnel {

int64_t BytesDelivered(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return static_cast<int64_t>(info.tcpi_bytes_acked);
}

}  // namespace runnel

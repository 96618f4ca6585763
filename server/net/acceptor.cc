#include "server/net/acceptor.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <utility>
#include <vector>

#include "server/net/descriptors.h"

namespace runnel {
namespace {

constexpr std::chrono::milliseconds kPauseAfterFailure{50};

}  // namespace

Acceptor::Acceptor(ListeningSockets sockets, Handler handler, bool uses_reserve)
    : sockets_(std::move(sockets)),
      handler_(std::move(handler)),
      uses_reserve_(uses_reserve),
      thread_(&Acceptor::Run, this) {}

void Acceptor::Stop() {
  if (stopping_.exchange(true)) return;
  // On Linux this stops the listening, and wakes the poll.
  for (const int listener : sockets_.descriptors()) shutdown(listener, SHUT_RDWR);
  thread_.join();
}

bool Acceptor::has_room() const {
  // More than the one or two that a probe or a file has just given back.
  std::array<int, 4> next{};
  for (int& each : next) each = fcntl(sockets_.descriptors().front(), F_DUPFD_CLOEXEC, 0);
  for (const int each : next) {
    if (each >= 0) close(each);
  }
  return next.back() >= 0 && !DescriptorLimit::Current().IsReserved(next.back()) && !failing_;
}

void Acceptor::Run() {
  pthread_setname_np(pthread_self(), "runnel-accept");
  std::vector<pollfd> listeners;
  listeners.reserve(sockets_.descriptors().size());
  for (const int listener : sockets_.descriptors()) listeners.push_back({listener, POLLIN});
  while (!stopping_) {
    bool well = poll(listeners.data(), listeners.size(), failing_ ? 0 : -1) >= 0 || errno == EINTR;
    for (const pollfd& listener : listeners) {
      if (listener.revents != 0) well &= Accept(listener.fd);
    }
    failing_ = !well;
    if (!well) std::this_thread::sleep_for(kPauseAfterFailure);
  }
}

bool Acceptor::Accept(int listener) {
  const int connection = accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  // Any other error is that of one connection, which has left the queue.
  if (connection < 0)
    return errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM;
  if (!uses_reserve_ && DescriptorLimit::Current().IsReserved(connection)) {
    ++refused_;
    close(connection);
  } else {
    handler_(listener, connection);
  }
  return true;
}

}  // namespace runnel

#include "server/monitoring/http_connections.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>

#include <iterator>

#include "server/net/descriptors.h"

namespace runnel {
namespace {

constexpr size_t kMostUnsentBytes = 16 << 20;
// For all of a request and its answer, so that a byte now and then does not keep it open.
constexpr std::chrono::seconds kLongestConnection{30};
constexpr timeval kNextRound = {};
constexpr timeval kTrimInterval = {.tv_usec = 100'000};

// Freeing a connection clears its callbacks.
bool HasEnded(bufferevent* buffers) {
  bufferevent_event_cb on_event = nullptr;
  bufferevent_getcb(buffers, nullptr, nullptr, &on_event, nullptr);
  return on_event == nullptr;
}

void Close(bufferevent* buffers) {
  bufferevent_trigger_event(buffers, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
}

}  // namespace

HttpConnections::HttpConnections(event_base* loop)
    : loop_(loop), timer_(evtimer_new(loop, OnTimer, this), event_free) {}

HttpConnections::~HttpConnections() = default;

bufferevent* HttpConnections::Add() {
  Trim(DescriptorLimit::Current().reserved() / 2 - 1);
  bufferevent* buffers = bufferevent_socket_new(loop_, -1, BEV_OPT_CLOSE_ON_FREE);
  // libevent reads on while it writes. With a little to spare, it sees that a header is too long.
  bufferevent_setwatermark(buffers, EV_READ, 0, 2 * kMostHeaderBytes);
  bufferevent_incref(buffers);
  open_.push_back(
      {{buffers, bufferevent_decref}, std::chrono::steady_clock::now() + kLongestConnection});
  // One for each round of the loop, which reads its request and closes what it has pushed out.
  for (evconnlistener* listener : listeners_) evconnlistener_disable(listener);
  evtimer_add(timer_.get(), &kNextRound);
  return buffers;
}

void HttpConnections::OnTimer(int /*none*/, short /*events*/, void* connections) {
  auto& self = *static_cast<HttpConnections*>(connections);
  for (evconnlistener* listener : self.listeners_) evconnlistener_enable(listener);
  self.Trim(std::ssize(self.open_));
  if (!self.open_.empty()) evtimer_add(self.timer_.get(), &kTrimInterval);
}

void HttpConnections::MakeRoomForAnswer() {
  size_t unsent = 0;
  for (auto each = open_.rbegin(); each != open_.rend(); ++each) {
    const size_t bytes = evbuffer_get_length(bufferevent_get_output(each->buffers.get()));
    unsent += bytes;
    if (bytes > 0 && unsent > kMostUnsentBytes) Close(each->buffers.get());
  }
}

void HttpConnections::Trim(int64_t most) {
  const auto now = std::chrono::steady_clock::now();
  std::erase_if(open_, [](const Connection& each) { return HasEnded(each.buffers.get()); });
  while (!open_.empty() && (std::ssize(open_) > most || open_.front().deadline <= now)) {
    Close(open_.front().buffers.get());
    open_.pop_front();
  }
}

}  // namespace runnel

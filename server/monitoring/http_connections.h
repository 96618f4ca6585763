// Bounds what the clients of an HTTP port can make it hold, which libevent 2.1 does not.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

struct bufferevent;
struct event;
struct event_base;
struct evconnlistener;

namespace runnel {

// Past a bound the oldest connection is closed, so a probe always gets in. For the loop's thread.
class HttpConnections {
 public:
  static constexpr size_t kMostHeaderBytes = 32 << 10;

  explicit HttpConnections(event_base* loop);
  ~HttpConnections();

  void AddListener(evconnlistener* listener) { listeners_.push_back(listener); }
  // The buffers of a connection that has just been accepted.
  bufferevent* Add();
  // Closes connections whose clients leave too much unread. Call before an answer is queued.
  void MakeRoomForAnswer();

 private:
  struct Connection {
    // A reference of our own, so that it is safe to look at after libevent has let it go.
    std::unique_ptr<bufferevent, int (*)(bufferevent*)> buffers;
    std::chrono::steady_clock::time_point deadline;
  };

  static void OnTimer(int none, short events, void* connections);
  // Lets go of those that have ended, and closes those past their deadline or past `most`.
  void Trim(int64_t most);

  event_base* loop_;
  std::vector<evconnlistener*> listeners_;
  // Oldest first.
  std::deque<Connection> open_;
  std::unique_ptr<event, void (*)(event*)> timer_;
};

}  // namespace runnel

// The connections of an HTTP port: their lifetime and their deadlines.
#pragma once

#include <atomic>
#include <boost/asio/thread_pool.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "server/clock.h"
#include "server/http/handler.h"
#include "server/http/port.h"
#include "server/http/transport.h"

namespace runnel {

class HttpConnections;

// What is spoken on a connection: first requests, and then perhaps a WebSocket.
class Dialogue {
 public:
  virtual ~Dialogue() = default;

  // Starts whatever read and write are due.
  virtual void Advance() = 0;
  virtual void OnDeadline() = 0;
};

// But for HttpLink's methods and CheckDeadline, it is used on its strand.
class HttpConnection final : public HttpLink, public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(HttpConnections& all, uint64_t number, Strand strand, int socket);

  void Start();
  void Wake() override;
  void Abort() override;
  void Offload(std::function<void()> work) override;
  void CheckDeadline(Clock::time_point now);
  void Close();

  // Wraps `then`, which takes a count of bytes. It is not called after an error, which closes the
  // connection, or once that has closed.
  template <typename Then>
  auto WhileOpen(Then then) {
    return [self = shared_from_this(), then = std::move(then)](const IoError& error,
                                                               size_t bytes = 0) mutable {
      if (error) self->Close();
      if (!self->closed_) then(bytes);
    };
  }

  // Destroys the dialogue that calls it, which may have no read or write under way.
  void Become(std::unique_ptr<Dialogue> dialogue) { dialogue_ = std::move(dialogue); }
  // Tells the one before that it is over.
  void SetHandler(std::shared_ptr<HttpHandler> handler);
  HttpHandler* handler() const { return handler_.get(); }

  Clock::time_point deadline() const { return deadline_; }
  void set_deadline(Clock::time_point deadline) {
    deadline_.store(deadline, std::memory_order_relaxed);
  }
  void Allow(Clock::duration time) { set_deadline(Clock::now() + time); }

  // The deadline for the rest of a body or a message, once `bytes` more have come.
  Clock::time_point AtLeastPace(Clock::time_point deadline, size_t bytes) const;
  // Whether the peer has been taking what was written, at that pace, since this was last asked.
  bool IsTaking();
  void EndWriting() {
    transport_.EndWriting([self = shared_from_this()](const IoError&, size_t) {});
  }

  const Strand& strand() const { return strand_; }
  Transport& transport() { return transport_; }
  const HttpPortOptions& options() const;
  HttpCounts& counts() const;

 private:
  HttpConnections& all_;
  const uint64_t number_;
  const Strand strand_;
  Transport transport_;
  std::unique_ptr<Dialogue> dialogue_;
  std::shared_ptr<HttpHandler> handler_;
  std::atomic<Clock::time_point> deadline_;
  std::atomic<bool> waking_ = false;
  int64_t delivered_ = 0;
  bool closed_ = false;
};

// Owns each until it closes. Safe to use from any thread.
class HttpConnections {
 public:
  explicit HttpConnections(HttpPortOptions options)
      : options_(std::move(options)), side_threads_(options_.side_threads) {}

  void Add(boost::asio::io_context& loop, int socket);
  // Aborts the others.
  void KeepNewest(int64_t most);
  void CheckDeadlines(Clock::time_point now);

  const HttpPortOptions& options() const { return options_; }
  const HttpCounts& counts() const { return counts_; }

 private:
  friend class HttpConnection;

  void Remove(uint64_t number);

  const HttpPortOptions options_;
  HttpCounts counts_;
  boost::asio::thread_pool side_threads_;
  std::mutex mutex_;
  uint64_t added_ = 0;
  std::map<uint64_t, std::shared_ptr<HttpConnection>> open_;
};

}  // namespace runnel

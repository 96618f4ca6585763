// What all asynchronous calls share: being accepted, staying alive, and ending.
#pragma once

#include <absl/status/status.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/server_context.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "server/rpc/call_load.h"
#include "server/rpc/event_loop.h"
#include "server/rpc/protocol.h"

namespace runnel {

// Lives while gRPC has an operation of its own, or anyone holds it. Any worker may handle its
// events, so one mutex guards it: every On... method runs with it held, and code that enters from
// elsewhere, such as a StreamListener, takes Lock() first.
class Call : public std::enable_shared_from_this<Call> {
 public:
  explicit Call(ProtocolHost& host);
  virtual ~Call();

  // Waits for a call of one method, and makes a Derived(host, args...) for each that comes. The
  // method must be raw: `Accept<MyCall>(host, service, &MyService::RequestName)`, where MyService
  // derives from the generated WithRawMethod_Name, or from WithUnaryCall.
  template <typename Derived, typename Service, typename Method, typename... Args>
  static void Accept(ProtocolHost& host, Service& service, Method method, Args... args) {
    const auto call = std::make_shared<Derived>(host, args...);
    call->RequestFrom(service, method, call->Expect([=, &host, &service] {
      Accept<Derived>(host, service, method, args...);
    }));
  }

  [[nodiscard]] std::unique_lock<std::mutex> Lock() { return std::unique_lock(mutex_); }

 protected:
  // One kind of gRPC operation, of which one at a time is in flight. `handler` takes the lock.
  class Operation final : public Completion {
   public:
    explicit Operation(std::function<void(bool ok)> handler) : handler_(std::move(handler)) {}
    // The tag for gRPC. Keeps `call` alive until the handler has run.
    void* Tag(Call& call);
    void Abandon() { call_ = nullptr; }
    void Complete(bool ok) override;

   private:
    std::function<void(bool ok)> handler_;
    std::shared_ptr<Call> call_;
  };

  // `admitted` says why the caller may not go on, if so.
  virtual void OnAccept(const absl::Status& admitted) = 0;
  // The call is over, whether it finished or the client went away. Follows OnAccept.
  virtual void OnDone() {}
  // The server has set host().draining, or host().stopping. A call accepted later finds them set.
  virtual void OnDrain() {}
  // The caller is no longer admitted. A call that takes no more requests may just run to its end.
  virtual void OnRevoked(const absl::Status& /*why*/) {}
  virtual bool needs_authentication() const { return true; }

  // For an On... method other than OnDrain and OnRevoked: runs `work`, if not null, on this thread
  // once the lock is released.
  static void AfterUnlock(std::function<void()> work);

  template <typename Derived>
  std::shared_ptr<Derived> Shared() {
    return std::static_pointer_cast<Derived>(shared_from_this());
  }
  ProtocolHost& host() const { return host_; }
  grpc::ServerContext& context() { return context_; }
  // As the Authenticator named them.
  const std::string& caller() const { return caller_; }
  // Empty if the client sent none. `name` is in lower case. The view lasts as long as the call.
  std::string_view Header(std::string_view name) const;
  const std::atomic<bool>& done() const { return done_; }
  // What its messages hold: see Limits::call_queued_bytes.
  Counter& queued_bytes() { return queued_bytes_; }
  CallLoad& load() { return load_; }
  void CountRead(int64_t bytes) {
    load_.bytes_read += bytes;
    ++load_.messages_read;
  }
  // Ends the call at once, and drops what it has not read or written. OnDone follows. Needs no
  // lock.
  void Cut(const absl::Status& why);

 private:
  friend class CallRegistry;

  void* Expect(std::function<void()> accept_next);
  void Accepted(bool ok);
  void Done();
  // Fills in what is not kept up to date.
  const CallLoad& CurrentLoad();

  // First, so that it goes last: a server may stop once all of these have.
  class Census {
   public:
    explicit Census(CallRegistry& registry);
    ~Census();

   private:
    CallRegistry& registry_;
  } census_;
  ProtocolHost& host_;
  std::mutex mutex_;
  grpc::ServerContext context_;
  std::string caller_;
  Counter queued_bytes_ = 0;
  std::function<void()> accept_next_;
  bool accepted_ = false;
  std::atomic<bool> cut_ = false;
  std::atomic<bool> done_ = false;
  CallLoad load_;
  Operation accept_operation_{[this](bool ok) { Accepted(ok); }};
  Operation done_operation_{[this](bool) { Done(); }};
};

// The calls of one server. Safe to use from any thread.
class CallRegistry {
 public:
  // Tells each call in progress.
  void Drain();
  // Tells each call in progress whose caller would now be refused.
  void Reauthenticate();
  // Cuts the calls that `choose` picks by their places, each with a status from `why`.
  void Cut(const std::function<std::vector<size_t>(std::span<CallLoad>)>& choose,
           const std::function<absl::Status()>& why);
  // Of the calls in progress. Zero stands for a peer that has no port.
  std::set<int> PeerPorts();
  // Whether any call that was cut still holds its memory.
  bool cuts_pending() const { return cut_alive_ > 0; }
  void AwaitNoneInProgress(Clock::time_point deadline);
  // Counts those that wait to be accepted too, so the gRPC server must have shut down.
  void AwaitNoneAlive();

 private:
  friend class Call;

  // Holds each call's lock for its visit. With `hurried`, leaves out those that are locked.
  void ForEach(const std::function<void(Call&)>& visit, bool hurried = false);

  std::mutex mutex_;
  std::condition_variable changed_;
  int64_t alive_ = 0;
  std::atomic<int64_t> cut_alive_ = 0;
  std::unordered_set<std::shared_ptr<Call>> in_progress_;
};

}  // namespace runnel

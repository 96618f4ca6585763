// What the calls of both ports share: being admitted, counted, drained and cut.
#pragma once

#include <absl/status/status.h>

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
#include "server/rpc/peer.h"
#include "server/rpc/protocol.h"

namespace runnel {

// Any worker may handle its events, so one mutex guards it: every On... method runs with it held,
// and code that enters from elsewhere, such as a StreamListener, takes Lock() first.
class Call : public std::enable_shared_from_this<Call> {
 public:
  explicit Call(ProtocolHost& host);
  virtual ~Call();

  [[nodiscard]] std::unique_lock<std::mutex> Lock() { return std::unique_lock(mutex_); }

 protected:
  // The call is over, whether it finished or the client went away. Follows Admit.
  virtual void OnDone() {}
  // The server has set host().draining, or host().stopping. A call admitted later finds them set.
  virtual void OnDrain() {}
  // The caller is no longer admitted. A call that takes no more requests may just run to its end.
  virtual void OnRevoked(const absl::Status& /*why*/) {}
  virtual bool needs_authentication() const { return true; }

  virtual const Peer& peer() const = 0;
  // See CallLoad.
  virtual int peer_port() const = 0;
  // See Cut.
  virtual void Abort(const absl::Status& why) = 0;

  // Counts the call as in progress until Done, and says why its caller may not go on, if so. Needs
  // the lock.
  absl::Status Admit();
  // For the refusal of a call that has named no model yet.
  absl::Status Logged(const absl::Status& refusal) const;
  // Takes the lock.
  void Done();

  // For an On... method other than OnDrain and OnRevoked: runs `work`, if not null, on this thread
  // once the lock is released.
  static void AfterUnlock(std::function<void()> work);
  static void RunAfterUnlock();

  template <typename Derived>
  std::shared_ptr<Derived> Shared() {
    return std::static_pointer_cast<Derived>(shared_from_this());
  }
  ProtocolHost& host() const { return host_; }
  const Limits& limits() const { return host_.scheduler.limits(); }
  // As the Authenticator named them.
  const std::string& caller() const { return caller_; }
  std::string_view Header(std::string_view name) const { return peer().Header(name); }
  const std::atomic<bool>& done() const { return done_; }
  // What its messages hold, and those of all calls: see Limits::call_queued_bytes.
  Counter& queued_bytes() { return queued_bytes_; }
  Counter& server_bytes() const { return host_.scheduler.statistics().queued_bytes; }
  // Whether those leave room for another message. If not, it counts a read as put off.
  bool MayRead();
  CallLoad& load() { return load_; }
  // Ends the call at once, and drops what it has not read or written. OnDone follows. Needs no
  // lock.
  void Cut(const absl::Status& why);

 private:
  friend class CallRegistry;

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
  std::string caller_;
  Counter queued_bytes_ = 0;
  bool admitted_ = false;
  std::atomic<bool> cut_ = false;
  std::atomic<bool> done_ = false;
  CallLoad load_;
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
  int64_t in_progress();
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

#include "server/rpc/call.h"

#include <grpc/grpc.h>

#include <utility>
#include <vector>

#include "server/rpc/sockets.h"

namespace runnel {
namespace {

thread_local std::vector<std::function<void()>> after_unlock;

}  // namespace

void* Call::Operation::Tag(Call& call) {
  call_ = call.shared_from_this();
  return static_cast<Completion*>(this);
}

void Call::Operation::Complete(bool ok) {
  const std::shared_ptr<Call> call = std::move(call_);
  handler_(ok);
  for (const std::function<void()>& work : after_unlock) work();
  after_unlock.clear();
}

void Call::AfterUnlock(std::function<void()> work) {
  if (work) after_unlock.push_back(std::move(work));
}

Call::Census::Census(CallRegistry& registry) : registry_(registry) {
  const std::lock_guard lock(registry_.mutex_);
  ++registry_.alive_;
}

Call::Census::~Census() {
  const std::lock_guard lock(registry_.mutex_);
  if (--registry_.alive_ == 0) registry_.changed_.notify_all();
}

Call::Call(ProtocolHost& host) : census_(host.calls), host_(host) {}

Call::~Call() {
  if (cut_) --host_.calls.cut_alive_;
}

void* Call::Expect(std::function<void()> accept_next) {
  accept_next_ = std::move(accept_next);
  context_.AsyncNotifyWhenDone(done_operation_.Tag(*this));
  return accept_operation_.Tag(*this);
}

void Call::Accepted(bool ok) {
  // The server is shutting down. gRPC never returns the done tag of a call that did not start.
  if (!ok) return done_operation_.Abandon();
  std::exchange(accept_next_, nullptr)();

  const auto lock = Lock();
  // Another worker saw the call end first.
  if (done_) return;
  accepted_ = true;
  {
    const std::lock_guard registry_lock(host_.calls.mutex_);
    host_.calls.in_progress_.insert(shared_from_this());
  }
  load_.accepted = Clock::now();
  if (!needs_authentication()) return OnAccept(absl::OkStatus());
  if (MemoryBudget& budget = *host_.scheduler.memory();
      budget.resident() > budget.At(MemoryLevel::kNewCalls)) {
    return OnAccept(NoMemoryForMessages(budget));
  }
  absl::StatusOr<std::string> caller = host_.authenticate(context_);
  if (caller.ok()) caller_ = *caller;
  OnAccept(caller.status());
}

void Call::Done() {
  const auto lock = Lock();
  done_ = true;
  if (!accepted_) return;
  OnDone();
  const std::lock_guard registry_lock(host_.calls.mutex_);
  host_.calls.in_progress_.erase(shared_from_this());
  if (host_.draining) host_.calls.changed_.notify_all();
}

std::string_view Call::Header(std::string_view name) const {
  const auto header = context_.client_metadata().find({name.data(), name.size()});
  if (header == context_.client_metadata().end()) return {};
  return {header->second.data(), header->second.size()};
}

const CallLoad& Call::CurrentLoad() {
  if (load_.peer_port == 0) load_.peer_port = PeerPort(context_.peer());
  load_.queued_bytes = queued_bytes_;
  return load_;
}

void Call::Cut(const absl::Status& why) {
  if (cut_.exchange(true)) return;
  ++host_.calls.cut_alive_;
  // Finish would wait behind the writes, and TryCancel can give no reason.
  grpc_call_cancel_with_status(context_.c_call(), static_cast<grpc_status_code>(why.code()),
                               std::string(why.message()).c_str(), nullptr);
}

void CallRegistry::ForEach(const std::function<void(Call&)>& visit, bool hurried) {
  std::unique_lock lock(mutex_);
  const std::vector calls(in_progress_.begin(), in_progress_.end());
  lock.unlock();
  for (const std::shared_ptr<Call>& call : calls) {
    const auto call_lock =
        hurried ? std::unique_lock(call->mutex_, std::try_to_lock) : call->Lock();
    if (call_lock && !call->done()) visit(*call);
  }
}

void CallRegistry::Drain() {
  ForEach([](Call& call) { call.OnDrain(); });
}

void CallRegistry::Reauthenticate() {
  ForEach([](Call& call) {
    if (!call.needs_authentication()) return;
    const absl::StatusOr<std::string> caller = call.host_.authenticate(call.context_);
    if (!caller.ok()) call.OnRevoked(caller.status());
  });
}

void CallRegistry::Cut(const std::function<std::vector<size_t>(std::span<CallLoad>)>& choose,
                       const std::function<absl::Status()>& why) {
  std::vector<std::shared_ptr<Call>> calls;
  std::vector<CallLoad> loads;
  ForEach(
      [&](Call& call) {
        if (call.cut_ || !call.needs_authentication()) return;
        calls.push_back(call.shared_from_this());
        loads.push_back(call.CurrentLoad());
      },
      /*hurried=*/true);
  for (const size_t chosen : choose(loads)) {
    calls[chosen]->Cut(why());
  }
}

std::set<int> CallRegistry::PeerPorts() {
  std::set<int> ports;
  ForEach([&](Call& call) { ports.insert(call.CurrentLoad().peer_port); });
  return ports;
}

void CallRegistry::AwaitNoneInProgress(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [this] { return in_progress_.empty(); });
}

void CallRegistry::AwaitNoneAlive() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return alive_ == 0; });
}

}  // namespace runnel

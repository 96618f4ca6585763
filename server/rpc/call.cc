#include "server/rpc/call.h"

#include <utility>
#include <vector>

#include "pipeline/label.h"
#include "server/scheduling/incidents.h"

namespace runnel {
namespace {

thread_local std::vector<std::function<void()>> after_unlock;

}  // namespace

void Call::RunAfterUnlock() {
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

absl::Status Call::Admit() {
  admitted_ = true;
  {
    const std::lock_guard registry_lock(host_.calls.mutex_);
    host_.calls.in_progress_.insert(shared_from_this());
  }
  load_.accepted = Clock::now();
  if (!needs_authentication()) return absl::OkStatus();
  if (MemoryBudget& budget = *host_.scheduler.memory();
      budget.resident() > budget.At(MemoryLevel::kNewCalls)) {
    return NoMemoryForMessages(budget);
  }
  absl::StatusOr<std::string> caller = host_.authenticate(peer());
  if (!caller.ok()) return Logged(caller.status());
  caller_ = *std::move(caller);
  return absl::OkStatus();
}

absl::Status Call::Logged(const absl::Status& refusal) const {
  host_.scheduler.incidents().Add(IncidentKind::kFailedRequest,
                                  {.label = LabelOf(Header("traceparent")), .caller = caller_},
                                  refusal);
  return refusal;
}

void Call::Done() {
  const auto lock = Lock();
  done_ = true;
  if (!admitted_) return;
  OnDone();
  const std::lock_guard registry_lock(host_.calls.mutex_);
  host_.calls.in_progress_.erase(shared_from_this());
  if (host_.draining) host_.calls.changed_.notify_all();
}

bool Call::MayRead() {
  // A call that holds nothing may always read, so that others' backlogs cannot stop it.
  const int64_t held = queued_bytes_;
  if (held == 0 || (held < limits().call_queued_bytes && server_bytes() < limits().queued_bytes)) {
    return true;
  }
  ++host_.scheduler.statistics().reads_put_off;
  return false;
}

const CallLoad& Call::CurrentLoad() {
  if (load_.peer_port == 0) load_.peer_port = peer_port();
  load_.queued_bytes = queued_bytes_ + load_.arriving_bytes;
  return load_;
}

void Call::Cut(const absl::Status& why) {
  if (cut_.exchange(true)) return;
  ++host_.calls.cut_alive_;
  Abort(why);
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
    const absl::StatusOr<std::string> caller = call.host_.authenticate(call.peer());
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

int64_t CallRegistry::in_progress() {
  const std::lock_guard lock(mutex_);
  return std::ssize(in_progress_);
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

#include "server/triton/sequence_table.h"

#include <absl/strings/str_cat.h>

#include <utility>
#include <vector>

#include "server/triton/errors.h"
#include "server/triton/one_shot.h"
#include "server/triton/shared_sequence.h"

namespace runnel::triton {
namespace {

constexpr size_t kExpiredRemembered = 100'000;

// With their lengths, no two callers' parts can spell one key.
std::string KeyOf(const Inference& request, const std::string& caller) {
  const std::string& model = request.model_name();
  return absl::StrCat(caller.size(), ":", caller, model.size(), ":", model, request.sequence_id());
}

}  // namespace

SequenceTable::Work SequenceTable::Admit(Inference& request, const std::string& caller,
                                         std::string_view traceparent) {
  request.SetSender(caller, traceparent);
  const auto refusal = [&](const absl::Status& error) -> Work {
    return [this, &request, error] { Refuse(host_, request, error); };
  };
  // In a sequence, even an unreadable request takes its turn, since it leaves a gap.
  request.refusal = request.Read();
  if (request.sequence_id().empty()) {
    if (!request.refusal.ok()) return refusal(request.refusal);
    return [this, &request] { RunOnce(host_, request); };
  }

  std::string key = KeyOf(request, caller);
  const std::lock_guard lock(mutex_);
  auto entry = sequences_.find(key);
  const bool goes_on = entry != sequences_.end() && !request.starts();
  if (host_.draining && (closed() || !goes_on)) return refusal(Draining());
  if (entry == sequences_.end()) {
    const std::shared_ptr<Sequence> added =
        store_ != nullptr ? NewSharedSequence(host_, *this, std::move(key), *store_)
                          : std::make_shared<Sequence>(host_, *this, std::move(key));
    entry = sequences_.emplace(added->key(), added).first;
  }
  Sequence& sequence = *entry->second;
  // A start that fails leaves the sequence held, so some streaming call must answer for it.
  if (!request.starts() || request.call() != kUnary) MoveToCall(sequence, request.call());
  if (!Queue(sequence, {.request = &request})) return nullptr;
  // The table keeps a sequence for as long as it has events.
  return [&sequence] { sequence.Next(); };
}

SequenceTable::Work SequenceTable::EndCall(CallId call) {
  const std::lock_guard lock(mutex_);
  const auto entry = by_call_.extract(call);
  if (entry.empty()) return nullptr;
  std::vector<Sequence*> woken;
  for (Sequence* sequence : entry.mapped()) {
    sequence->call_ = kUnary;
    if (Queue(*sequence, {Sequence::Event::kCallEnded})) woken.push_back(sequence);
  }
  return [woken = std::move(woken)] {
    for (Sequence* sequence : woken) sequence->Next();
  };
}

bool SequenceTable::HasSequences(CallId call) {
  const std::lock_guard lock(mutex_);
  const auto entry = by_call_.find(call);
  return entry != by_call_.end() && !entry->second.empty();
}

void SequenceTable::AwaitRest(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  at_rest_.wait_until(lock, deadline, [this] { return busy_sequences_ == 0; });
}

void SequenceTable::AwaitEmpty() {
  std::unique_lock lock(mutex_);
  at_rest_.wait(lock, [this] { return sequences_.empty(); });
}

bool SequenceTable::Post(Sequence& sequence, Sequence::Event event) {
  const std::lock_guard lock(mutex_);
  return Queue(sequence, event);
}

bool SequenceTable::Queue(Sequence& sequence, Sequence::Event event) {
  sequence.events_.push_back(event);
  if (std::exchange(sequence.busy_, true)) return false;
  ++busy_sequences_;
  return true;
}

std::optional<Sequence::Event> SequenceTable::TakeEvent(Sequence& sequence) {
  const std::lock_guard lock(mutex_);
  if (!sequence.events_.empty()) {
    const Sequence::Event event = sequence.events_.front();
    sequence.events_.pop_front();
    return event;
  }
  if (sequence.open()) {
    sequence.busy_ = false;
  } else {
    // It stays marked as busy, so that a late event wakes nothing.
    MoveToCall(sequence, kUnary);
    sequences_.erase(sequence.key());
  }
  if (--busy_sequences_ == 0) at_rest_.notify_all();
  return std::nullopt;
}

void SequenceTable::MoveToCall(Sequence& sequence, CallId call) {
  const CallId old = std::exchange(sequence.call_, call);
  if (old == call) return;
  if (old != kUnary) by_call_[old].erase(&sequence);
  if (call != kUnary) by_call_[call].insert(&sequence);
}

void SequenceTable::SetExpired(const std::string& key, bool expired) {
  const size_t hash = std::hash<std::string>()(key);
  const std::lock_guard lock(mutex_);
  for (auto& hashes : expired_) hashes.erase(hash);
  if (!expired) return;
  if (expired_[0].size() == kExpiredRemembered) expired_[1] = std::exchange(expired_[0], {});
  expired_[0].insert(hash);
}

bool SequenceTable::HasExpired(const std::string& key) {
  const size_t hash = std::hash<std::string>()(key);
  const std::lock_guard lock(mutex_);
  return expired_[0].contains(hash) || expired_[1].contains(hash);
}

}  // namespace runnel::triton

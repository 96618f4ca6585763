// Finds each request's sequence, and queues what each sequence has to do.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <array>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "server/rpc/protocol.h"
#include "server/triton/inference.h"
#include "server/triton/sequence.h"

namespace runnel {
class SequenceStore;
}

namespace runnel::triton {

// Safe to use from any thread. Holds the sequences that have an open stream or something to do.
class SequenceTable {
 public:
  // To run, if not null, once the caller holds no lock: it may finish requests of any call.
  using Work = std::function<void()>;

  // With no `store`, sequences live only here.
  SequenceTable(ProtocolHost& host, SequenceStore* store) : host_(host), store_(store) {}

  // Gives the request its place, after all admitted before it. Its Finish will be called once.
  // `caller` and the call's `traceparent` header must last until then.
  [[nodiscard]] Work Admit(Inference& request, const std::string& caller,
                           std::string_view traceparent = {});
  CallId NewCall() { return ++last_call_; }
  // Tells the sequences whose latest request came on that call.
  [[nodiscard]] Work EndCall(CallId call);
  bool HasSequences(CallId call);
  // Whether no request is admitted. In a drain, sequences that have no store go on to its deadline.
  bool closed() const { return store_ != nullptr ? host_.draining : host_.stopping; }
  // For when it is closed, and every sequence leaves once its stream ends.
  void AwaitRest(Clock::time_point deadline);
  void AwaitEmpty();

 private:
  friend class Sequence;

  // Returns whether the sequence was at rest, so that the caller must call its Next.
  bool Post(Sequence& sequence, Sequence::Event event);
  // When there is none, the sequence is at rest, and is dropped unless its stream is open.
  std::optional<Sequence::Event> TakeEvent(Sequence& sequence);
  void SetExpired(const std::string& key, bool expired);
  bool HasExpired(const std::string& key);

  // These need the mutex.
  bool Queue(Sequence& sequence, Sequence::Event event);
  void MoveToCall(Sequence& sequence, CallId call);

  ProtocolHost& host_;
  SequenceStore* const store_;
  std::atomic<CallId> last_call_ = kUnary;
  std::mutex mutex_;
  int64_t busy_sequences_ = 0;
  std::condition_variable at_rest_;
  // The keys are views of each sequence's own.
  absl::flat_hash_map<std::string_view, std::shared_ptr<Sequence>, std::hash<std::string_view>,
                      std::equal_to<>>
      sequences_;
  absl::flat_hash_map<CallId, absl::flat_hash_set<Sequence*>> by_call_;
  // Hashes of keys. When the first set is full it becomes the second, which bounds both.
  std::array<absl::flat_hash_set<size_t>, 2> expired_;
};

}  // namespace runnel::triton

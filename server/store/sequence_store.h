// Sequences in the shared store, where any replica can take them up, and the leases that tell
// whether a replica which holds some is alive.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/store/redis_queue.h"
#include "server/store/redis_store.h"
#include "server/store/sequence_record.h"

namespace runnel {

struct StoreWrite {
  std::string key;
  Phase phase = Phase::kEnded;
  // From SequenceStore::Encode.
  std::string record;
  // As in RecordSwap. If the sequence has none of them, the status is ABORTED.
  std::string replaces;
  // Whether it will also do that the store has lost the sequence.
  bool fills_gap = false;
  // After UNAVAILABLE, goes on trying by itself for as long as a record would last.
  bool insist = false;
  // How long the sequence may be idle.
  std::chrono::milliseconds idle_time{0};
  // The replica that holds the sequence, if this takes it away. The write then ends only once that
  // replica has had time to hear of it.
  std::string holder;
};

// Safe to use from any thread, and only Flush blocks. Callbacks run on the store's thread, and must
// not block. Slow or absent Redis gives UNAVAILABLE.
class SequenceStore {
 public:
  using ReadCallback = std::function<void(absl::StatusOr<SequenceRecord>)>;
  using WriteCallback = std::function<void(absl::Status)>;

  // `store` must outlive it.
  explicit SequenceStore(RedisStore& store);

  // Waits a moment on a held record, until its replica has let go. If `patient`, also until that
  // has proved alive or gone.
  void Read(const std::string& key, bool patient, ReadCallback done);
  // Differs each time.
  std::string Encode(const SequenceRecord& record);
  // `done` gets the outcome of the first try. After UNAVAILABLE, the write may still take effect.
  void Write(StoreWrite write, WriteCallback done);
  // Waits for all writes, and returns how many are left.
  int64_t Flush(Clock::time_point deadline);

  // After a write of kHeld, and until EndHold: puts the record back if Redis loses it. The result
  // becomes true if another replica has started the sequence anew.
  std::shared_ptr<const std::atomic<bool>> KeepHold(const StoreWrite& hold);
  void EndHold(const std::string& key);

  std::chrono::milliseconds expiry() const { return store_.options().expiry; }
  // Whether Redis has lost all its contents within that time.
  bool EmptiedWithin(Clock::duration time) const { return Clock::now() - time < store_.emptied(); }

 private:
  struct Hold {
    StoreWrite write;
    std::atomic<bool> overtaken = false;
  };

  void Beat(Clock::duration delay);
  // Of the digests that other replicas have left, or else of all.
  void RenewHolds(std::optional<std::string_view> digests);
  void TryRead(std::string key, ReadCallback done, Clock::time_point until, Clock::duration delay);
  absl::StatusOr<SequenceRecord> RecordOf(const RedisReply& reply);
  void TryWrite(const std::shared_ptr<StoreWrite>& write, WriteCallback done,
                Clock::time_point until, Clock::duration delay);
  RedisCommand WriteCommand(const StoreWrite& write) const;

  RedisStore& store_;
  // Random, so that a restarted process is another replica.
  const std::string replica_ = RandomId();
  std::atomic<uint64_t> writes_ = 0;
  std::mutex mutex_;
  std::condition_variable written_;
  int64_t unfinished_writes_ = 0;
  // By the digests of their keys.
  std::map<std::string, std::shared_ptr<Hold>, std::less<>> holds_;
  // For the queue's thread: a beat or a renewal has failed, so any hold may have gone unnoticed.
  bool holds_in_doubt_ = false;
  // Last, so that its thread stops first.
  RedisQueue queue_;
};

}  // namespace runnel

// Sequences in Redis, where any replica can take them up.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "server/store/options.h"
#include "server/store/redis_queue.h"

namespace runnel {

enum class Phase : uint8_t {
  kStored,     // `checkpoint` is the sequence's latest state.
  kAbandoned,  // The same, but its streaming call broke.
  kHeld,       // The state is in a replica's memory, and nowhere else.
  kEnded,
  // These are read, and never written.
  kLost,  // Held by a replica that has gone.
  kExpired,
  kUnknown,
};

struct SequenceRecord {
  Phase phase = Phase::kUnknown;
  // Unique to one write. Empty when nothing is stored.
  std::string version;
  std::string checkpoint;
  // What the protocol keeps in order to know a retried request, and to answer it.
  std::string recent_requests;
  std::string last_answer;
};

struct StoreWrite {
  std::string key;
  SequenceRecord record;
  // The version that must be stored now. Otherwise nothing is written, and the status is ABORTED.
  std::string replaces;
  // A second version that will do.
  std::string or_replaces = replaces;
  // After UNAVAILABLE, goes on trying by itself for as long as a record would last.
  bool insist = false;
};

// Safe to use from any thread, and only Connect and Flush block. Callbacks run on the store's
// thread, and must not block. Slow or absent Redis gives UNAVAILABLE.
class SequenceStore {
 public:
  using Clock = RedisQueue::Clock;
  using ReadCallback = std::function<void(absl::StatusOr<SequenceRecord>)>;
  using WriteCallback = std::function<void(absl::Status)>;

  // Fails if Redis refuses the login, but not if it is down.
  static absl::StatusOr<std::unique_ptr<SequenceStore>> Connect(const StoreOptions& options);

  // Waits a moment on a held record, until its replica has let go or has proved alive or gone.
  void Read(const std::string& key, ReadCallback done);
  // `done` gets the outcome of the first try. After UNAVAILABLE, the write may still take effect.
  void Write(StoreWrite write, WriteCallback done);
  // Waits for all writes, and returns how many are left.
  int64_t Flush(Clock::time_point deadline);

  std::string NewVersion();
  std::chrono::milliseconds expiry() const { return expiry_; }
  int64_t failures() const { return queue_.failures(); }

 private:
  SequenceStore(RedisConnection connection, std::chrono::milliseconds expiry);

  void Beat(Clock::duration delay);
  void TryRead(std::string key, ReadCallback done, Clock::time_point until, Clock::duration delay);
  void TryWrite(const std::shared_ptr<StoreWrite>& write, WriteCallback done,
                Clock::time_point until, Clock::duration delay);
  RedisCommand WriteCommand(const StoreWrite& write) const;

  const std::chrono::milliseconds expiry_;
  // Random, so that a restarted process is another replica.
  const std::string replica_;
  std::atomic<uint64_t> versions_ = 0;
  std::mutex mutex_;
  std::condition_variable written_;
  int64_t unfinished_writes_ = 0;
  // Last, so that its thread stops first.
  RedisQueue queue_;
};

}  // namespace runnel

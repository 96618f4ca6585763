// Records in Redis, for any number of replicas. Keys and Triton's sequences both rest here.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "pipeline/keys/record_store.h"
#include "server/clock.h"
#include "server/store/options.h"
#include "server/store/redis_connection.h"

namespace runnel {

// Lua for scripts to start with. It defines:
//
//   store_id(new)  Returns the store's id, which becomes `new` if it has none. It writes, so it
//                  fails on a primary that has been demoted, whose records may be stale.
//   swap(count)    RecordStore::Swap, of the first `count` KEYS. ARGV has the expiry, and then for
//                  each name what it replaces and its record. Returns the places, from 1, of those
//                  that were overtaken.
extern const std::string_view kStoreFunctions;
// The name that holds the id. A script that calls store_id passes it as its last key.
inline constexpr std::string_view kStoreIdName = "runnel:store";

class RedisStore final : public RecordStore {
 public:
  // Fails if the settings are wrong or Redis can evict, but not if it is down.
  static absl::StatusOr<std::unique_ptr<RedisStore>> Connect(const StoreOptions& options);

  absl::StatusOr<std::string> Read(const TextList& names, TextList& records) override;
  absl::Status Swap(std::span<RecordSwap> swaps, std::chrono::milliseconds expiry) override;
  absl::StatusOr<int64_t> Delete(const TextList& names) override;
  absl::StatusOr<NamePage> List(std::string_view prefix, const std::string& token) override;

  // For those who talk to Redis by themselves: an argument for store_id, and what it returned.
  std::string NewId() const;
  void NoteId(std::string_view id);
  // Counts a command that failed, and words its error for a caller.
  absl::Status NoteFailure(const absl::Status& error);
  // Logs whether Redis answers, when that changes.
  void NoteHealth(const absl::Status& health);
  // For a record that went before its time.
  void NoteLoss() { ++losses_; }

  const StoreOptions& options() const { return options_; }
  // HOST:PORT
  const std::string& name() const { return name_; }
  int64_t failures() const { return failures_; }
  int64_t losses() const { return losses_; }
  // When this replica last found that all of the contents were gone. The distant past if never.
  Clock::time_point emptied() const { return emptied_; }

 private:
  explicit RedisStore(StoreOptions options) : options_(std::move(options)) {}

  // Uses a connection that no other thread has. `repeatable` commands get a second try, on a new
  // connection, since Redis or a proxy may have closed an idle one.
  std::vector<RedisReply> Run(std::span<const RedisCommand> commands, bool repeatable);

  const StoreOptions options_;
  const std::string name_ = RedisConnection(options_).name();
  const std::string process_id_ = RandomId();
  std::atomic<int64_t> failures_ = 0;
  std::atomic<int64_t> losses_ = 0;
  std::atomic<bool> healthy_ = true;
  std::atomic<Clock::time_point> emptied_ = Clock::time_point::min();
  std::mutex mutex_;
  std::list<RedisConnection> idle_;
  // All that it has had, since replies may come out of order.
  std::set<std::string, std::less<>> ids_;
};

}  // namespace runnel

// The one account of the process's memory, which all work that allocates much asks first.
#pragma once

#include <absl/status/status.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace runnel {

enum class MemoryUse : uint8_t { kModels, kPlans, kCompiling, kState, kWorking };
inline constexpr std::array<std::string_view, 5> kMemoryUseNames = {"models", "plans", "compiling",
                                                                    "state", "working"};

// What was refused for lack of memory.
enum class Work : uint8_t { kStream, kCall, kChunk, kCompile, kLoad };
inline constexpr std::array<std::string_view, 5> kWorkNames = {"stream", "call", "chunk", "compile",
                                                               "load"};

// Percentages of the limit. Each kind of work stops lower than the next, and so leaves it room.
enum class MemoryLevel : uint8_t {
  kReclaim = 75,  // Above this, the server lets go of what no one is using.
  kNewStreams = 80,
  kAfterCuts = 84,
  kLargeWork = 90,
  kCutCalls = 93,
  kSmallWork = 100,
  kNewCalls = 105,  // Open Triton sequences make new calls, so this is a last resort.
};

// Work that needs less than this does not ask, so that ordinary chunks pay nothing.
inline constexpr int64_t kLeastCountedBytes = 32 << 10;

// used = charged + promised + other. The last is whatever else was resident when last measured:
// code, messages, gRPC's buffers, and what malloc keeps. Safe to use from any thread.
class MemoryBudget {
 public:
  // With no `resident`, only charges count.
  explicit MemoryBudget(int64_t limit, std::function<int64_t()> resident = nullptr);
  // For this process. A limit of zero means DefaultMemoryLimit.
  static std::shared_ptr<MemoryBudget> ForProcess(int64_t limit);

  int64_t limit() const { return limit_; }
  int64_t At(MemoryLevel level) const { return limit_ / 100 * static_cast<int>(level); }
  // Below this, work is small.
  int64_t large_bytes() const { return limit_ / 256; }
  MemoryLevel LevelFor(int64_t bytes) const {
    return bytes < large_bytes() ? MemoryLevel::kSmallWork : MemoryLevel::kLargeWork;
  }

  int64_t used() const;
  // May be negative.
  int64_t Room(MemoryLevel level) const { return At(level) - used(); }
  // The room that there would be if all chunks, compiles and idle plans were gone.
  int64_t RoomAtRest(MemoryLevel level) const;
  // Charged or promised.
  int64_t held(MemoryUse use) const { return held_[static_cast<size_t>(use)]; }
  int64_t other() const { return other_; }
  // The part of other() that has come since the start.
  int64_t other_growth() const { return other_ - resident_at_start_; }
  int64_t resident() const { return resident_; }

  // Takes a few microseconds.
  void Measure();
  // Has malloc give back what it keeps, if that may be much, unless it has only just done so.
  void Trim();
  // The times that Trim has left malloc with little.
  int64_t trims() const { return trims_; }

  // Counts a refusal, and words it: "... has no memory for WHAT: ...; ADVICE".
  absl::Status Refuse(Work work, const std::string& what, const std::string& advice);
  int64_t refusals(Work work) const { return refusals_[static_cast<size_t>(work)]; }

 private:
  friend class MemoryCharge;
  using Bytes = std::atomic<int64_t>;

  const int64_t limit_;
  const std::function<int64_t()> read_resident_;
  const int64_t resident_at_start_;
  Bytes resident_;
  Bytes other_;
  Bytes charged_ = 0;
  Bytes promised_ = 0;
  Bytes promised_since_measured_ = 0;
  std::array<Bytes, kMemoryUseNames.size()> held_{};
  std::array<std::atomic<int64_t>, kWorkNames.size()> refusals_{};

  std::atomic<int64_t> trims_ = 0;
  std::mutex trim_mutex_;
  std::chrono::steady_clock::time_point next_trim_;
};

// One holder's share of a budget, until it is released or destroyed. For one thread at a time.
class MemoryCharge {
 public:
  // Holds nothing, and can only be assigned to or released.
  MemoryCharge() = default;
  MemoryCharge(std::shared_ptr<MemoryBudget> budget, MemoryUse use)
      : budget_(std::move(budget)), use_(use) {}
  MemoryCharge(MemoryCharge&& other) noexcept { *this = std::move(other); }
  MemoryCharge& operator=(MemoryCharge&& other) noexcept;
  ~MemoryCharge() { Release(); }

  int64_t bytes() const { return charged_ + promised_; }
  // Sets `bytes` more aside for what is yet to be allocated, unless use would then pass `level`.
  [[nodiscard]] bool Promise(int64_t bytes, MemoryLevel level);
  // The holder now has this much allocated, and needs no more. Replaces any promise.
  void Settle(int64_t bytes);
  void Release() {
    if (bytes() != 0) Settle(0);
  }

 private:
  std::shared_ptr<MemoryBudget> budget_;
  MemoryUse use_ = MemoryUse::kWorking;
  int64_t charged_ = 0;
  int64_t promised_ = 0;
};

// Such as "13.4 MiB".
std::string SizeText(int64_t bytes);

}  // namespace runnel

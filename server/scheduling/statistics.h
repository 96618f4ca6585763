// What the stream layer counts. Everything here is safe to use from any thread.
#pragma once

#include <absl/status/status.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/keys/outcome.h"
#include "pipeline/on_update.h"

namespace runnel {

using Counter = std::atomic<int64_t>;

class Histogram {
 public:
  // Upper bounds, ascending, which must outlive the histogram.
  explicit Histogram(std::span<const int64_t> bounds);

  void Add(std::span<const int64_t> values);
  void Add(int64_t value) { Add({&value, 1}); }

  std::span<const int64_t> bounds() const { return bounds_; }
  // One for each bound, and one for all above. Not cumulative.
  std::span<const Counter> counts() const { return counts_; }
  int64_t sum() const { return sum_; }
  // The bound under which that share of the values lie; 0 when there are none.
  int64_t Quantile(double share) const;

 private:
  std::span<const int64_t> bounds_;
  std::vector<Counter> counts_;
  Counter sum_ = 0;
};

// Why the server refused or ended a stream.
enum class Cause : uint8_t { kStreamLimit, kOverload, kDrain, kIdle, kMemory };
inline constexpr std::array<std::string_view, 5> kCauseNames = {"stream_limit", "overload", "drain",
                                                                "idle", "memory"};

// For all versions of one model.
struct ModelStatistics {
  ModelStatistics();

  void CountError(absl::StatusCode code) { ++errors[static_cast<size_t>(code)]; }

  // Made on first use, so pass only the names of a served pipeline's stages.
  Counter& StageNanoseconds(const std::string& stage);
  std::map<std::string, int64_t> StageNanoseconds() const;

  // Chunks answered with a result; for a framed model, windows.
  Counter chunks = 0;
  Counter streams_open = 0;
  Counter streams_opened = 0;
  Counter resumes = 0;
  Counter checkpoints = 0;
  // Of plans for new shapes.
  Counter compiles_done = 0;
  Counter compiles_failed = 0;
  Counter compiles_cancelled = 0;
  Counter compile_nanoseconds = 0;
  // By status code, and by Cause.
  std::array<Counter, 17> errors{};
  std::array<Counter, kCauseNames.size()> rejections{};
  std::array<Counter, kCauseNames.size()> handed_back{};
  std::array<Counter, kCauseNames.size()> notices{};
  // By OnUpdate.
  std::array<Counter, kOnUpdateNames.size()> updates{};
  // Keyed events, by Outcome.
  std::array<Counter, kOutcomeNames.size()> keyed_events{};
  // Triton sequences that were started while they were live.
  Counter sequence_restarts = 0;
  Histogram batch_size;
  // In nanoseconds: from Submit to the start of its batch, for one batch, and from Submit to
  // answer.
  Histogram queue_wait;
  Histogram compute_time;
  Histogram latency;
  // In nanoseconds, for a request of keyed events, with its wait for a thread and for the store.
  Histogram keyed_latency;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Counter> stage_nanoseconds_;
};

class Statistics {
 public:
  // Made on first use and never removed, so pass only the names of served models.
  ModelStatistics& ForModel(const std::string& name);
  std::map<std::string, const ModelStatistics*> Models() const;

  void CountBusy(std::chrono::nanoseconds time) { busy_nanoseconds += time.count(); }
  int64_t nanoseconds_in_use() const { return busy_nanoseconds + keyed_nanoseconds; }

  // Time that workers spent on batches and on calls.
  Counter busy_nanoseconds = 0;
  // CPU time of keyed calls. Their threads give way to the workers, so it takes no room from
  // streams.
  Counter keyed_nanoseconds = 0;
  // Held by calls: see Limits::queued_bytes.
  Counter queued_bytes = 0;
  // Times that a call was not read, since it or the server held too much. Each check of the
  // load takes the count.
  Counter reads_put_off = 0;
  Counter streams_open = 0;
  // The share of the workers' time in use, as of the last sweep.
  std::atomic<double> utilization = 0;
  Counter streams_allowed = 0;
  std::atomic<bool> overloaded = false;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, ModelStatistics> models_;
};

}  // namespace runnel

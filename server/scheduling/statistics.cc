#include "server/scheduling/statistics.h"

#include <algorithm>
#include <numeric>

namespace runnel {
namespace {

constexpr std::array<int64_t, 9> kBatchSizes = {1, 2, 4, 8, 16, 32, 64, 128, 256};
constexpr std::array<int64_t, 18> kNanoseconds = {
    10'000,     25'000,      50'000,      100'000,     250'000,       500'000,
    1'000'000,  2'500'000,   5'000'000,   10'000'000,  20'000'000,    32'000'000,
    50'000'000, 100'000'000, 250'000'000, 500'000'000, 1'000'000'000, 5'000'000'000};

}  // namespace

Histogram::Histogram(std::span<const int64_t> bounds)
    : bounds_(bounds), counts_(bounds.size() + 1) {}

void Histogram::Add(std::span<const int64_t> values) {
  if (values.empty()) return;
  sum_ += std::accumulate(values.begin(), values.end(), int64_t{0});
  // A batch's values are alike, so most runs of one bucket are long and cost one atomic addition.
  for (auto first = values.begin(); first != values.end();) {
    const size_t bucket = std::ranges::lower_bound(bounds_, *first) - bounds_.begin();
    const int64_t above = bucket == 0 ? INT64_MIN : bounds_[bucket - 1];
    const int64_t up_to = bucket == bounds_.size() ? INT64_MAX : bounds_[bucket];
    const auto last = std::find_if(first + 1, values.end(),
                                   [=](int64_t value) { return value <= above || value > up_to; });
    counts_[bucket] += last - first;
    first = last;
  }
}

int64_t Histogram::Quantile(double share) const {
  const int64_t total = std::accumulate(counts_.begin(), counts_.end(), int64_t{0});
  if (total == 0) return 0;
  int64_t seen = 0;
  for (size_t bucket = 0; bucket < bounds_.size(); ++bucket) {
    seen += counts_[bucket];
    if (static_cast<double>(seen) >= share * static_cast<double>(total)) return bounds_[bucket];
  }
  return bounds_.back();
}

ModelStatistics::ModelStatistics()
    : batch_size(kBatchSizes),
      queue_wait(kNanoseconds),
      compute_time(kNanoseconds),
      latency(kNanoseconds),
      keyed_latency(kNanoseconds) {}

Counter& ModelStatistics::StageNanoseconds(const std::string& stage) {
  const std::lock_guard lock(mutex_);
  return stage_nanoseconds_[stage];
}

std::map<std::string, int64_t> ModelStatistics::StageNanoseconds() const {
  const std::lock_guard lock(mutex_);
  return {stage_nanoseconds_.begin(), stage_nanoseconds_.end()};
}

ModelStatistics& Statistics::ForModel(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return models_[name];
}

std::map<std::string, const ModelStatistics*> Statistics::Models() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, const ModelStatistics*> models;
  for (const auto& [name, model] : models_) models.emplace(name, &model);
  return models;
}

}  // namespace runnel

#include "server/memory/budget.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <malloc.h>

#include <algorithm>

#include "server/memory/process_memory.h"

namespace runnel {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

}  // namespace

MemoryBudget::MemoryBudget(int64_t limit, std::function<int64_t()> resident)
    : limit_(limit),
      read_resident_(std::move(resident)),
      resident_at_start_(read_resident_ ? read_resident_() : 0),
      resident_(resident_at_start_),
      other_(resident_at_start_) {}

std::shared_ptr<MemoryBudget> MemoryBudget::ForProcess(int64_t limit) {
  auto budget =
      std::make_shared<MemoryBudget>(limit > 0 ? limit : DefaultMemoryLimit("/"), ResidentBytes);
  // Left alone, malloc keeps up to 64 MiB at the top of each thread's heap, which no trim reaches.
  const auto mapped_from =
      static_cast<int>(std::clamp(budget->large_bytes(), kMebibyte / 4, 32 * kMebibyte));
  mallopt(M_MMAP_THRESHOLD, mapped_from);
  mallopt(M_TRIM_THRESHOLD, 2 * mapped_from);
  return budget;
}

int64_t MemoryBudget::used() const { return charged_ + promised_ + other_; }

int64_t MemoryBudget::RoomAtRest(MemoryLevel level) const {
  return At(level) - resident_at_start_ - held(MemoryUse::kModels) - held(MemoryUse::kState);
}

void MemoryBudget::Measure() {
  promised_since_measured_ = 0;
  if (!read_resident_) return;
  resident_ = read_resident_();
  // Memory that is charged but not yet touched must not hide the process's own.
  other_ = std::max(resident_ - charged_, resident_at_start_);
}

void MemoryBudget::Trim() {
  using std::chrono::steady_clock;
  constexpr steady_clock::duration kShortestRest = std::chrono::milliseconds(20);
  constexpr steady_clock::duration kLongestRest = std::chrono::seconds(1);
  // A trim locks each heap in turn, so it gets a small share of the time.
  constexpr int kRestsInTrim = 20;
  Measure();
  const std::unique_lock lock(trim_mutex_, std::try_to_lock);
  const steady_clock::time_point start = steady_clock::now();
  if (!lock || start < next_trim_) return;
  if (other_growth() >= std::min(limit_ / 64, 32 * kMebibyte)) {
    malloc_trim(0);
    const steady_clock::time_point end = steady_clock::now();
    next_trim_ = end + std::clamp(kRestsInTrim * (end - start), kShortestRest, kLongestRest);
    Measure();
  }
  ++trims_;
}

absl::Status MemoryBudget::Refuse(Work work, const std::string& what, const std::string& advice) {
  ++refusals_[static_cast<size_t>(work)];
  return absl::ResourceExhaustedError(absl::StrCat("the server has no memory for ", what, ", with ",
                                                   SizeText(used()), " in use of its ", "limit of ",
                                                   SizeText(limit_), "; ", advice));
}

MemoryCharge& MemoryCharge::operator=(MemoryCharge&& other) noexcept {
  Release();
  budget_ = std::move(other.budget_);
  use_ = other.use_;
  charged_ = std::exchange(other.charged_, 0);
  promised_ = std::exchange(other.promised_, 0);
  return *this;
}

bool MemoryCharge::Promise(int64_t bytes, MemoryLevel level) {
  MemoryBudget& budget = *budget_;
  if ((budget.promised_since_measured_ += bytes) >= budget.large_bytes()) budget.Measure();
  // Looks first, so that what cannot fit does not keep others out even for a moment.
  if (bytes > budget.Room(level)) return false;
  budget.promised_ += bytes;
  if (budget.Room(level) < 0) {
    budget.promised_ -= bytes;
    return false;
  }
  budget.held_[static_cast<size_t>(use_)] += bytes;
  promised_ += bytes;
  return true;
}

void MemoryCharge::Settle(int64_t bytes) {
  budget_->held_[static_cast<size_t>(use_)] += bytes - this->bytes();
  budget_->charged_ += bytes - std::exchange(charged_, bytes);
  budget_->promised_ -= std::exchange(promised_, 0);
}

std::string SizeText(int64_t bytes) {
  if (bytes < kMebibyte) return absl::StrCat((bytes + 1023) / 1024, " KiB");
  return absl::StrFormat("%.1f MiB", static_cast<double>(bytes) / kMebibyte);
}

}  // namespace runnel

#include "server/keys/request_guard.h"

#include <absl/strings/str_cat.h>

#include <new>

#include "server/memory/meter.h"

namespace runnel {
namespace {

// Results are noted, put in order, put in a message and serialised.
constexpr int64_t kCopiesOfResults = 4;

absl::Status NoMemoryForKeys(MemoryBudget& budget) {
  return budget.Refuse(Work::kChunk, "this keyed request",
                       "send less at a time, or try again later");
}

}  // namespace

absl::Status RequestGuard::Reserve(int64_t bytes) {
  MemoryBudget& budget = *host_.scheduler.memory();
  if (bytes < kLeastCountedBytes) return absl::OkStatus();
  return charge_.Promise(bytes, budget.LevelFor(charge_.bytes() + bytes)) ? absl::OkStatus()
                                                                          : NoMemoryForKeys(budget);
}

absl::Status RequestGuard::Interruption() const {
  if (abandoned_) return absl::CancelledError("the caller has gone");
  if (!host_.stopping) return absl::OkStatus();
  return ServerDraining();
}

absl::Status RequestGuard::Supervise(const std::function<absl::Status()>& work) {
  const std::shared_ptr<MemoryBudget>& budget = host_.scheduler.memory();
  absl::Status status;
  try {
    MemoryMeter meter(budget, MemoryUse::kWorking, [this] { return abandoned_ || host_.stopping; });
    status = work();
    // A compile that was stopped fails only its own events, and later ones must not pass those.
    if (meter.wanted() > 0) status.Update(NoMemoryForKeys(*budget));
    spoilt_runner_ |= meter.Keep(MemoryUse::kWorking).bytes() >= budget->large_bytes();
  } catch (const std::bad_alloc&) {
    spoilt_runner_ = true;
    status = Interruption();
    if (status.ok()) status = NoMemoryForKeys(*budget);
  }
  return status;
}

absl::Status RequestGuard::Allow(int64_t output_bytes) {
  if (absl::Status status = Interruption(); !status.ok()) return status;
  if (const int64_t limit = host_.scheduler.limits().result_bytes; output_bytes > limit) {
    return absl::OutOfRangeError(
        absl::StrCat("the results pass the limit of ", limit, " bytes; send fewer events"));
  }
  const int64_t more = kCopiesOfResults * output_bytes - reserved_for_outputs_;
  if (more < kLeastCountedBytes) return absl::OkStatus();
  reserved_for_outputs_ += more;
  return Reserve(more);
}

}  // namespace runnel

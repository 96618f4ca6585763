#include "server/web/incoming.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "server/rpc/call_load.h"

namespace runnel {

absl::Status Incoming::Append(std::string_view piece, const std::shared_ptr<MemoryBudget>& budget) {
  const size_t needed = bytes_.size() + piece.size();
  if (needed > bytes_.capacity() && needed >= kLeastCountedBytes) {
    const auto room = static_cast<int64_t>(std::max(needed, 2 * bytes_.capacity()));
    MemoryCharge larger(budget, MemoryUse::kWorking);
    if (!larger.Promise(room, budget->LevelFor(room))) return NoMemoryForMessages(*budget);
    bytes_.reserve(room);
    larger.Settle(room);
    charge_ = std::move(larger);
  }
  bytes_.append(piece);
  return absl::OkStatus();
}

absl::Status TooLarge(const char* what, int64_t limit, const char* advice) {
  return absl::OutOfRangeError(
      absl::StrCat("the ", what, " passes the limit of ", SizeText(limit), "; ", advice));
}

}  // namespace runnel

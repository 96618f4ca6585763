// A body or a message, gathered within the memory limit.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "server/memory/budget.h"

namespace runnel {

class Incoming {
 public:
  // Fails, and adds nothing, where there is no memory.
  absl::Status Append(std::string_view piece, const std::shared_ptr<MemoryBudget>& budget);

  const std::string& bytes() const { return bytes_; }
  int64_t size() const { return std::ssize(bytes_); }

 private:
  std::string bytes_;
  MemoryCharge charge_;
};

// OUT_OF_RANGE: "the WHAT passes the limit of ...; ADVICE".
absl::Status TooLarge(const char* what, int64_t limit, const char* advice);

}  // namespace runnel

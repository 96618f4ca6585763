// What a stream's label may be. As with keys, the client checks that too.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "pipeline/keys/key.h"

namespace runnel {

inline constexpr size_t kLongestLabel = 256;

inline absl::Status CheckLabel(std::string_view label) {
  if (label.size() > kLongestLabel) {
    return absl::InvalidArgumentError("the label has " + std::to_string(label.size()) +
                                      " bytes; the limit is " + std::to_string(kLongestLabel));
  }
  return IsUtf8(label) ? absl::OkStatus() : absl::InvalidArgumentError("the label is not UTF-8");
}

// A proxy may add the `traceparent` header, so one that could not be a label is passed over.
inline std::string_view LabelOf(std::string_view traceparent, std::string_view otherwise = {}) {
  return !traceparent.empty() && CheckLabel(traceparent).ok() ? traceparent : otherwise;
}

}  // namespace runnel

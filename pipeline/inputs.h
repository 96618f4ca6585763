// Matches the tensors that a client names with those that a model has.
#pragma once

#include <absl/status/status.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model_info.h"
#include "pipeline/chunk.h"

namespace runnel {

std::optional<size_t> FindTensor(std::span<const TensorSpec> specs, std::string_view name);
// "'input', 'sr'"
std::string TensorNames(std::span<const TensorSpec> specs);
// A client's text, escaped and cut short enough for a message.
std::string Quoted(std::string_view text);

absl::Status MissingInput(const TensorSpec& spec);
absl::Status ResultsTooLarge(int64_t max_bytes);
absl::Status NotFinite(std::string_view output);

// Sets `matched` to the client's tensor for each of `specs`, or to null where it gave none.
absl::Status MatchInputs(std::span<const TensorSpec> specs, std::span<const NamedTensor> given,
                         std::vector<const TensorView*>& matched);

}  // namespace runnel

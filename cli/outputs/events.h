// A pipeline's events, and the forms of text that they are saved in.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <vector>

#include "engine/tensor.h"
#include "formats/json.h"

namespace runnel {

// Each is an object. `output` has Content::kEvents.
absl::StatusOr<std::vector<Json>> ParseEvents(const TensorView& output);

std::string AsJsonLines(std::span<const Json> events);
// A column for each key; or with no events, for each of `example`.
std::string AsCsv(std::span<const Json> events, const Json& example);

// Whether it has a start, an end and text, as the forms below need.
bool IsCaption(const Json& event);
std::string AsPlainText(std::span<const Json> captions);
std::string AsSubRip(std::span<const Json> captions);
std::string AsWebVtt(std::span<const Json> captions);

}  // namespace runnel

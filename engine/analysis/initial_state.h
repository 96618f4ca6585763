// Where a stream's state starts.
#pragma once

#include <optional>
#include <string>

#include "engine/analysis/specialiser.h"
#include "engine/model_info.h"

namespace runnel {

// Whether a hidden site starts from numbers that the file holds, other than zeros. Padding with one
// value does not count, nor does an input that the user has set.
bool StartsFromFile(const Specialiser& model, const Program& program, const Site& site);

// What `options.initial` gives for this state, if anything. Throws ModelError.
std::optional<Value> GivenStart(const StateSpec& state, const ModelOptions& options);

// Throws ModelError if `options.initial` names something that is not state.
void CheckInitialNames(const ModelInfo& info, const ModelOptions& options);

}  // namespace runnel

// What the names of inputs and outputs say about state.
#pragma once

#include <cstdint>
#include <string>

namespace runnel {

// Whether a word of `name` means state or cache: "h0", "stateN", "conv_cache_out".
bool IsStateName(const std::string& name);

// Whether it is what exporters call a model's data: "x", "input", "audio".
bool IsDataName(const std::string& name);

enum class NameMatch : uint8_t {
  kNone,
  kAlike,         // "aa" and "aa_out", or "past_key" and "present_key". Neither says state.
  kButForNumber,  // "h0" and "hn", or "state.1" and "state".
  kExact,         // "cache_in_0" and "cache_out_0", or "states" and "new_states".
};

// Whether the names are the same but for words such as "in", "out" and "next".
NameMatch MatchStateNames(const std::string& input, const std::string& output);

}  // namespace runnel

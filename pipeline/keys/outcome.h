// What became of one keyed event.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace runnel {

// The numbers are those of the wire API, less one.
enum class Outcome : uint8_t {
  kApplied,
  kStarted,    // Applied, as the first of a key that had no state.
  kRestarted,  // Applied, as the key's first on other weights: see OnUpdate.
  kKept,
  kLate,  // Its offset is at or below the key's last.
  kFailed,
};
inline constexpr std::array<std::string_view, 6> kOutcomeNames = {"applied", "started", "restarted",
                                                                  "kept",    "late",    "failed"};

constexpr bool WasApplied(Outcome outcome) { return outcome < Outcome::kLate; }

}  // namespace runnel

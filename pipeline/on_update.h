// What becomes of a stream when the only model left for it has other weights.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace runnel {

// The numbers are those of the wire API, less one.
enum class OnUpdate : uint8_t {
  kRestart,  // It goes on from the initial state, with its position and its samples.
  kKeep,     // It takes its state along.
  kFail,
};
inline constexpr std::array<std::string_view, 3> kOnUpdateNames = {"restart", "keep", "fail"};

}  // namespace runnel

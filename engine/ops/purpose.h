// What a graph is lowered for. It matters only at the front edge of an axis.
#pragma once

#include <cstdint>

namespace runnel {

enum class Purpose : uint8_t {
  kAsFile,
  // A chunk may be part of a stream, and so shorter than a delay in the model.
  kStream,
  // The same, for a program that is only read. Padding in front with an axis's own elements becomes
  // an incomplete site of zeros, since a reflection would pass for looking ahead.
  kTrial,
};

}  // namespace runnel

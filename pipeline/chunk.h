// What a caller gives a stream.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "engine/tensor.h"

namespace runnel {

struct NamedTensor {
  // Inputs may all go unnamed, in the model's order.
  std::string_view name;
  TensorView tensor;
};

// How samples are written: in a float32, an int16, or a uint8 tensor. kFloat32 is also what a
// client states by stating none; see samples.h. The numbers are those of the wire API.
enum class Encoding : uint8_t { kFloat32, kPcm16, kMuLaw, kALaw };

struct Chunk {
  // A framed input is shaped [samples] or [samples, channels].
  std::span<const NamedTensor> inputs;
  Encoding encoding = Encoding::kFloat32;
  // Its samples are the zeros that complete a partial hop, if there is one. A pipeline takes any
  // samples that come with it, gives all that it holds, and starts anew.
  bool pads = false;
  // Of its audio. Zero if the caller states none.
  int64_t sample_rate = 0;
  int64_t channels = 0;
};

}  // namespace runnel

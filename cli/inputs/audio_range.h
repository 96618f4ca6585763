// Brings a sound file's samples, which are in [-1, 1), to the range that an input takes.
#pragma once

#include "engine/tensor.h"
#include "formats/audio.h"

namespace runnel {

// For an input of int16, which gets whole numbers, and for a model that is `unscaled`.
AudioReader InInt16Range(const AudioReader& audio, DataType input_type);

}  // namespace runnel

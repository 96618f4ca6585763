// Tensors as the text of JSON.
#pragma once

#include <string>

#include "engine/tensor.h"

namespace runnel {

// Nested lists, with null for what is not finite.
void AppendJsonArray(const TensorView& tensor, std::string& text);

}  // namespace runnel

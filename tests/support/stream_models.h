// Small models for tests of streams and servers, as ONNX bytes.
#pragma once

#include <cstdint>
#include <string>

#include "engine/tensor.h"

namespace runnel {

// Takes "x". Returns it as "echo", and the sum of all that the stream has sent as "total" [1]. Its
// state is "state_in" [1], which overflows when given numbers that are large enough.
std::string SummingModel(const Shape& shape = {1, 2});
// The places of its outputs.
inline constexpr size_t kEcho = 0;
inline constexpr size_t kTotal = 1;

// Takes "x" [batch,1], and returns each row's sum so far as "total".
std::string BatchedSummingModel();

// Takes "x" [steps,1,4] and returns "y". Its state is "h" [1,1,hidden].
std::string GruModel(int64_t hidden = 8, uint32_t seed = 1, int64_t steps = 1);

// As SummingModel, but each sum is multiplied by `weight`.
std::string WeightedModel(float weight, int64_t width = 1, const std::string& state = "state");

}  // namespace runnel

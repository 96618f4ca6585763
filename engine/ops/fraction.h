// Recovers the number that a program wrote from the float32 that its ONNX file keeps.
#pragma once

namespace runnel {

// The fraction with the smallest denominator that rounds to `value`: 0.33333334F gives 1/3, and
// 0.01F gives 1/100. Only those that a person would type count; otherwise it is `value` itself.
double SimplestFraction(float value);

}  // namespace runnel

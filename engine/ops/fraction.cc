#include "engine/ops/fraction.h"

#include <cmath>
#include <utility>

namespace runnel {

// Goes through the convergents of the continued fraction.
double SimplestFraction(float value) {
  constexpr double kLargestDenominator = 1e6;
  double numerator = 1;
  double last_numerator = 0;
  double denominator = 0;
  double last_denominator = 1;
  for (double rest = std::fabs(value); std::isfinite(rest);) {
    const double whole = std::floor(rest);
    last_numerator = std::exchange(numerator, whole * numerator + last_numerator);
    last_denominator = std::exchange(denominator, whole * denominator + last_denominator);
    if (denominator > kLargestDenominator) break;
    const double fraction = std::copysign(numerator / denominator, value);
    if (static_cast<float>(fraction) == value) return fraction;
    rest = 1 / (rest - whole);
  }
  return value;
}

}  // namespace runnel

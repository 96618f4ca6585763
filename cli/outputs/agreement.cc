#include "cli/outputs/agreement.h"

#include <algorithm>
#include <cmath>

#include "cli/formats/array.h"

namespace runnel {

void Agreement::Add(std::span<const float> reference, const TensorView& got) {
  const std::vector<float> values = Floats(got);
  for (size_t i = 0; i < values.size(); ++i) {
    // Equal infinities, as in masked scores, are no error and would drown the signal.
    if (std::isinf(values[i]) && values[i] == reference[i]) continue;
    const double error = std::fabs(double{values[i]} - reference[i]);
    signal_energy_ += double{reference[i]} * reference[i];
    error_energy_ += error * error;
    largest_error_ = std::max(largest_error_, error);
  }
  const size_t width = IsFloat(got.type) && !got.shape.empty() ? got.shape.back() : 1;
  for (size_t start = 0; start < values.size(); start += width, ++decisions_) {
    if (!SameDecision(reference.subspan(start, width), std::span(values).subspan(start, width),
                      got.type)) {
      ++changed_decisions_;
    }
  }
}

bool Agreement::SameDecision(std::span<const float> a, std::span<const float> b,
                             DataType type) const {
  if (!IsFloat(type)) return a[0] == b[0];
  if (a.size() == 1) return (a[0] > threshold_) == (b[0] > threshold_);
  return std::max_element(a.begin(), a.end()) - a.begin() ==
         std::max_element(b.begin(), b.end()) - b.begin();
}

double Agreement::signal_to_error_db() const {
  return error_energy_ == 0 ? INFINITY : 10 * std::log10(signal_energy_ / error_energy_);
}

double Agreement::same_decisions() const {
  return 1 - static_cast<double>(changed_decisions_) /
                 static_cast<double>(std::max<int64_t>(decisions_, 1));
}

}  // namespace runnel

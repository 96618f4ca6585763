#include "cli/outputs/agreement.h"

#include <algorithm>
#include <cmath>

#include "cli/outputs/events.h"
#include "formats/array.h"

namespace runnel {

void Agreement::Add(std::span<const float> reference, const TensorView& got) {
  std::vector<float> values = Floats(got);
  values.resize(std::min(values.size(), reference.size()));
  for (size_t i = 0; i < values.size(); ++i) {
    // Equal infinities, as in masked scores, are no error and would drown the signal.
    if (std::isinf(values[i]) && values[i] == reference[i]) continue;
    const double error = std::fabs(double{values[i]} - reference[i]);
    signal_energy_ += double{reference[i]} * reference[i];
    error_energy_ += error * error;
    largest_error_ = std::max(largest_error_, error);
  }
  const size_t width = IsFloat(got.type) && !got.shape.empty() ? got.shape.back() : 1;
  for (size_t start = 0; width > 0 && start + width <= values.size();
       start += width, ++decisions_) {
    if (!SameDecision(reference.subspan(start, width), std::span(values).subspan(start, width),
                      got.type)) {
      ++changed_decisions_;
    }
  }
}

void Agreement::AddEvents(const TensorView& reference, const TensorView& got) {
  for (int side = 0; const TensorView& output : {reference, got}) {
    for (Json event : ParseEvents(output).value_or(std::vector<Json>())) {
      event.erase("score");
      ++events_[JsonText(event)][side];
    }
    ++side;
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
  int64_t all = decisions_;
  int64_t changed = changed_decisions_;
  for (const auto& [event, counts] : events_) {
    all += std::max(counts[0], counts[1]);
    changed += std::abs(counts[0] - counts[1]);
  }
  return 1 - static_cast<double>(changed) / static_cast<double>(std::max<int64_t>(all, 1));
}

}  // namespace runnel

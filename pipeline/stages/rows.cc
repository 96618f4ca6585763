#include "pipeline/stages/rows.h"

#include <algorithm>

#include "pipeline/stages/flow.h"

namespace runnel {

absl::Status ScaleStage::Run(Flow& flow) const {
  const Signal& items = flow.signal(in);
  const int64_t width = std::ssize(factors);
  float* scaled = flow.EmitFloats(out, items.count, width);
  for (int64_t i = 0; i < items.count; ++i) {
    const float* item = items.floats(i);
    for (int64_t k = 0; k < width; ++k) *scaled++ = item[k] * factors[k] + offsets[k];
  }
  return absl::OkStatus();
}

void ScaleStage::Count(Counts& counts) const { counts.items[out] = counts.items[in]; }

absl::Status SplitStage::Run(Flow& flow) const {
  const Signal& items = flow.signal(in);
  std::byte* room = flow.Emit(out, items.count * parts, part_bytes);
  for (int64_t i = 0; i < items.count; ++i) {
    room = std::copy_n(items.item(i), parts * part_bytes, room);
  }
  return absl::OkStatus();
}

void SplitStage::Count(Counts& counts) const { counts.items[out] = counts.items[in] * parts; }

}  // namespace runnel

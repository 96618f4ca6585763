// Rows of a table, chosen by a stream's data.
#include <algorithm>

#include "engine/kernels/steps.h"

namespace runnel {

void RunStep(const LookupStep& step, const Batch& batch) {
  const int64_t unit = batch.wide ? VectorLanes() : 1;
  const bool shared = step.table.constants != nullptr;
  for (int stream = 0; stream < batch.arenas * unit; ++stream) {
    float* arena = batch.wide ? batch.arena + stream : batch[stream];
    float* out = arena + step.out;
    for (const int32_t at : step.indices) {
      // A bad index fails its chunk afterwards; it must not read out of bounds meanwhile.
      const float index = arena[at];
      const auto row = static_cast<int64_t>(index > 0 ? std::min<float>(index, step.rows - 1) : 0);
      const int64_t table_unit = shared ? 1 : unit;
      const float* from = step.table.In(arena) + row * step.width * table_unit;
      if (batch.wide) {
        for (int64_t i = 0; i < step.width; ++i) out[i * unit] = from[i * table_unit];
      } else {
        std::copy_n(from, step.width, out);
      }
      out += step.width * unit;
    }
  }
}

}  // namespace runnel

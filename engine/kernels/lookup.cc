// Rows of a table, chosen by a stream's data.
#include "engine/kernels/exact.h"

namespace runnel {

void RunStep(const LookupStep& step, const ArenaBatch& batch) {
  const int64_t unit = batch.interleaved ? VectorLanes() : 1;
  const int64_t table_unit = step.in_state || step.table.constants != nullptr ? 1 : unit;
  for (int stream = 0; stream < batch.streams; ++stream) {
    float* arena = batch.Home(stream);
    const float* table =
        step.in_state ? batch.states[stream] + *step.in_state : step.table.In(arena);
    for (int64_t i = 0; i < step.count; ++i) {
      const int64_t row = ClampedRow(arena[step.indices + i * unit], step.rows);
      CopyWords(table + row * step.width * table_unit, table_unit, step.width,
                arena + step.out + i * step.width * unit, unit);
    }
  }
}

}  // namespace runnel

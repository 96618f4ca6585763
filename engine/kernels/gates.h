// What a recurrent cell does with its sums in one step.
#pragma once

#include "engine/kernels/steps.h"

namespace runnel {

// The rows of one step. All else is at the same place in every step.
struct StepRows {
  float time;
  Rows input_sums;
  Rows h_in;
  Rows c_in;
  Rows h_out;
};

using GateKernel = void (*)(const RecurrenceStep& layer, const StepRows& rows,
                            const ArenaBatch& batch);

struct GateKernels {
  // Writes h as DynamicQuantizeLinear would round it, to scratch_h and h_step. Separate only.
  GateKernel quantize;
  // Writes a GRU's reset gate times h, to scratch_h.
  GateKernel reset;
  // Writes the new state.
  GateKernel update;
  // Takes one stream through `count` steps from `rows`, products included, with the sums never
  // leaving registers. Null unless the cell is small and plain.
  void (*run_small)(const RecurrenceStep& layer, const StepRows& rows, int count, float* arena);
};

GateKernels GatesFor(const RecurrenceStep& layer);

}  // namespace runnel

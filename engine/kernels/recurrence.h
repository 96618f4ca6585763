// A recurrent layer in two parts, of which the first needs no state.
#pragma once

#include "engine/kernels/steps.h"

namespace runnel {

// Whether it has room for the input sums of all its steps, and streams can share that product.
bool CanSumInputsFirst(const RecurrenceStep& step);
void SumInputs(const RecurrenceStep& step, const ArenaBatch& batch);
void RunFromInputSums(const RecurrenceStep& step, const ArenaBatch& batch);

}  // namespace runnel

// Roughly what a layout's steps cost.
#pragma once

#include "engine/plan/plan.h"

namespace runnel {

// For one stream, if an element of the step's arena is `unit` floats.
int64_t MultiplyAdds(const Step& step, int unit);

// Cycles for `rows` through `layer`. If `interleaved`, each is a vector of rows.
double ProductCycles(const Layer& layer, int64_t rows, bool interleaved, int lanes);

double RecurrenceCycles(const RecurrenceStep& step, bool interleaved, int lanes);

// Cycles for one arena in a full batch, on a core that does two vector multiply-adds a cycle. Only
// the ratio between two layouts is used.
double EstimateCycles(const Layout& layout, int lanes);

// Whether most of the work is in recurrent layers with too few rows of their own to fill a tile.
bool MostlyWaitsOnItself(const Layout& layout, int lanes);

}  // namespace runnel

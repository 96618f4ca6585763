// The trips of a Loop from where a stream's data decides whether there is another.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/ops/op.h"

namespace runnel {

// A Loop between two trips.
struct LoopSoFar {
  int64_t trips = 0;
  // Whether the next one runs.
  Expr live;
  std::vector<Item> variables;
  // For each scan output that is wanted, the body's value and what the trips so far gave for it.
  std::vector<ValueId> scanned;
  std::vector<Sequence> rows;
};

// Runs the rest as a subprogram, and returns the variables and then the scan outputs. `limit` is
// the Loop's own. Unless that `is_bound`, a chunk fails rather than start trip number `bound`.
// Nothing if the loop must be unrolled.
std::optional<std::vector<Item>> RunOpenLoop(const Op& op, const LoopSoFar& loop,
                                             const std::optional<Expr>& limit, int64_t bound,
                                             bool is_bound);

}  // namespace runnel

// A model compiled for one set of shapes, with its tensors tied to those of a chunk.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/plan/compile.h"

namespace runnel {

struct BoundPlan {
  std::shared_ptr<const Plan> plan;
  // For each input of the plan, its index in ModelInfo::inputs. Its outputs are ModelInfo's.
  std::vector<int> inputs;
  std::vector<Shape> output_shapes;
  // By output, for those whose length the run decides. The plan puts it behind their elements.
  std::map<int, int> length_axes;
  // For each state binding of the plan, its index in ModelInfo::state.
  std::vector<int> state;
  // The bytes of the inputs that were compiled in, by index in ModelInfo::inputs.
  std::map<int, std::vector<std::byte>> values;
  // See Supervisor::PlanReceipt.
  std::shared_ptr<const void> receipt;
};

// Lowers for `choice`, taking from `inputs` whichever values turn out to decide a shape or a
// branch. Throws ModelError.
std::shared_ptr<const BoundPlan> BuildBoundPlan(const Analysis& analysis, Specialisation choice,
                                                std::span<const TensorView> inputs,
                                                const ModelOptions& options, WeightStore& weights);

}  // namespace runnel

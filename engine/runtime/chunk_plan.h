// The engine's ChunkPlan: the bound plans that a chunk goes through, and where its data lies.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/datum.h"
#include "engine/model.h"
#include "engine/runtime/bound_plan.h"
#include "engine/runtime/chunk_form.h"

namespace runnel {

// What plans need of their model.
struct ModelFacts {
  ModelInfo info;
  StreamState initial_state;
};

// A chunk's tensor as `rows` rows of elements. A run takes the same part of each row.
struct TensorLayout {
  DataType type = DataType::kFloat32;
  int64_t rows = 1;
  int64_t row_size = 0;
  // Zero if each run takes the whole tensor.
  int64_t per_grain = 0;

  // For an output whose length the run decides: the axis, and a row's elements for each of its
  // positions.
  std::optional<int> length_axis;
  int64_t per_position = 0;

  bool IsFloatRun() const { return type == DataType::kFloat32 && rows == 1 && !length_axis; }
  int64_t PartSize(int64_t grains) const { return per_grain == 0 ? row_size : per_grain * grains; }
  int64_t Elements(int64_t grains) const { return rows * PartSize(grains); }
  int64_t Words(int64_t grains) const {
    return (Elements(grains) + (length_axis ? 1 : 0)) * WordsPerElement(type);
  }
};

// A bound plan that runs `repeats` times in a row, over `grains` of time each.
struct PlanRun {
  std::shared_ptr<const BoundPlan> bound;
  int64_t grains = 0;
  int64_t repeats = 1;
};

struct ChunkPlanImpl final : ChunkPlan {
  bool Fits(std::span<const TensorView> given) const override { return Matches(form, given); }
  std::span<const Shape> output_shapes() const override { return shapes; }
  std::optional<int> LengthAxis(size_t output) const override {
    return outputs[output].length_axis;
  }
  int64_t multiply_adds() const override { return work; }
  WorkingMemory working_memory() const override;
  std::vector<StepInfo> Steps(int streams, bool timed) const override;

  std::shared_ptr<const ModelFacts> model;
  ChunkForm form;
  std::vector<Shape> shapes;
  int64_t work = 0;

  // Longest first. A chunk with no steps may have none.
  std::vector<PlanRun> runs;
  // In the order of ModelInfo's.
  std::vector<TensorLayout> inputs;
  std::vector<TensorLayout> outputs;
  // False for a chunk with no steps.
  bool advances_state = true;
  // One run takes the caller's tensors as they are, and in their order.
  bool is_plain = false;
};

}  // namespace runnel

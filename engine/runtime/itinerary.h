// The engine's ChunkPlan: the executables that a chunk goes through, and where its data lies.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/datum.h"
#include "engine/model.h"
#include "engine/runtime/chunk_form.h"
#include "engine/runtime/executable.h"

namespace runnel {

// What plans need of their model.
struct ModelFacts {
  ModelInfo info;
  StreamState initial_state;
};

// A chunk's tensor as `rows` runs of elements. A leg takes the same part of each run.
struct TensorLayout {
  DataType type = DataType::kFloat32;
  int64_t rows = 1;
  int64_t row_size = 0;
  // Zero if each leg takes the whole tensor.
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

// An executable that runs `repeats` times in a row, over `grains` of time each.
struct Leg {
  std::shared_ptr<const Executable> executable;
  int64_t grains = 0;
  int64_t repeats = 1;
};

struct Itinerary final : ChunkPlan {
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
  std::vector<Leg> legs;
  // In the order of ModelInfo's.
  std::vector<TensorLayout> inputs;
  std::vector<TensorLayout> outputs;
  // False for a chunk with no steps.
  bool advances_state = true;
  // One run takes the caller's tensors as they are, and in their order.
  bool is_plain = false;
};

}  // namespace runnel

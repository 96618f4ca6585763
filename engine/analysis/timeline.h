// Where time lies in the tensors of a model whose chunks may be cut and joined.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "engine/analysis/specialiser.h"
#include "engine/tensor.h"

namespace runnel {

// Time is counted in grains. A grain is the shortest piece that a cut can leave: one step, or one
// stride of a strided front end.
struct TimeAxis {
  int axis;
  // Its size in a chunk of one grain.
  int64_t per_grain;
};

struct Timeline {
  // By index in Specialiser::inputs. The other inputs hold for a whole chunk.
  std::map<int, TimeAxis> inputs;
  // The other outputs are as of a chunk's last step.
  std::map<std::string, TimeAxis> outputs;
  // With kAnySize for time.
  std::map<std::string, Shape> output_shapes;
  // More than 1 for a model that needs several steps in each call.
  int64_t fewest_grains = 1;
  int64_t slots_per_grain = 1;

  Specialisation WithGrains(Specialisation choice, int64_t grains) const {
    for (const auto& [input, time] : inputs) {
      choice.shapes[input][time.axis] = time.per_grain * grains;
    }
    return choice;
  }
};

// A row-major tensor, seen as `rows` runs that each go through all of time.
struct TimeRows {
  int64_t rows;
  int64_t per_grain;

  TimeRows(const Shape& shape, TimeAxis time)
      : rows(ElementCount(std::span(shape).first(time.axis))),
        per_grain(time.per_grain * ElementCount(std::span(shape).subspan(time.axis + 1))) {}
};

}  // namespace runnel

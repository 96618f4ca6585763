#include "engine/plan/planner.h"

#include <algorithm>

#include "engine/program/movement.h"

namespace runnel {
namespace {

// Offsets are 32 bits wide.
constexpr int64_t kMostArenaBytes = int64_t{4} << 30;

}  // namespace

Planner::Planner(const Program& program, bool wide, Packer& packer, int64_t memory_bytes)
    : program_(program),
      packer_(packer),
      span_(wide ? 1 : VectorLanes()),
      unit_(wide ? VectorLanes() : 1),
      arena_(program, span_,
             std::min(memory_bytes, kMostArenaBytes) / int64_t{sizeof(float)} / unit_),
      schedule_{.wide = wide} {}

std::vector<int32_t> Planner::Floats(Places places) const {
  for (Place& place : places) place *= unit_;
  return places;
}

Place Planner::Scratch(int64_t size) { return scratch_.emplace_back(arena_.Allocate(size)).first; }

Rows Planner::ScratchRows(int64_t rows, int64_t width) {
  return {Floats(Scratch(rows * Padded(width))), Floats(Padded(width))};
}

Rows Planner::OutputRows(const Slots& output, int64_t width) {
  const int64_t rows = output.size() / width;
  const Region region = arena_.Allocate(rows * Padded(width));
  arena_.Assign(output, region, Offsets({rows, width}, {Padded(width), 1}));
  return {Floats(region.first), Floats(Padded(width))};
}

void Planner::Add(Step step) {
  schedule_.steps.push_back(std::move(step));
  schedule_.nodes.push_back(node_);
}

void Planner::EndOperation() {
  for (const Region region : scratch_) arena_.Free(region);
  scratch_.clear();
}

}  // namespace runnel

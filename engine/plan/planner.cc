#include "engine/plan/planner.h"

#include <algorithm>

#include "engine/algebra/movement.h"
#include "engine/overloaded.h"
#include "engine/supervisor.h"

namespace runnel {
namespace {

// Offsets are 32 bits wide.
constexpr int64_t kMostArenaBytes = int64_t{4} << 30;

}  // namespace

Planner::Planner(const OptimisedProgram& optimised, bool interleaved, Packer& packer,
                 int64_t memory_bytes)
    : program_(optimised.program),
      flow_(optimised.flow),
      packer_(packer),
      span_(interleaved ? 1 : VectorLanes()),
      unit_(interleaved ? VectorLanes() : 1),
      arena_(program_, span_,
             std::min(memory_bytes, kMostArenaBytes) / int64_t{sizeof(float)} / unit_),
      layout_{.interleaved = interleaved},
      last_read_(program_.operations.size() + 1) {
  for (int block = 0; block < std::ssize(program_.blocks); ++block) {
    const std::vector<int>& readers = flow_.readers[block];
    if (flow_.producers[block] >= 0) {
      last_read_[readers.empty() ? flow_.producers[block] : readers.back()].push_back(block);
    }
  }
}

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
  arena_.Assign(output, region, IndexList::Offsets({rows, width}, {Padded(width), 1}));
  return {Floats(region.first), Floats(Padded(width))};
}

int Planner::WordsEach(const Slots& slots) const {
  return slots.empty() ? 1 : WordsPerElement(program_.blocks[program_.BlockOf(slots[0])].type);
}

int32_t Planner::OutputRun(const Slots& output) {
  return OutputRun(output, arena_.Allocate(output.size() * WordsEach(output)));
}

int32_t Planner::OutputRun(const Slots& output, Region region) {
  arena_.Assign(output, region, IndexList::Offsets({output.size()}, {WordsEach(output)}));
  return Floats(region.first);
}

void Planner::Add(Step step) {
  layout_.steps.push_back(std::move(step));
  layout_.nodes.push_back(node_);
}

void Planner::AddSmallCell(RecurrenceStep step) {
  cells_.Add(program_, program_.operations[operation_], std::move(step));
}

void Planner::PlanOperations(int end) {
  for (int freed = operation_; operation_ < end;) {
    const Operation& operation = program_.operations[operation_];
    StopIfAsked();
    SetNode(operation.node);
    std::visit(Overloaded{[](const Input&) {}, [](const Literal&) {},
                          [&](const auto& primitive) {
                            PlanOperation(*this, primitive, operation.outputs);
                          }},
               operation.primitive);
    ++operation_;
    // The cells of a group run at once, so none can have another's room.
    if (operation_ < end && cells_.Admits(program_, program_.operations[operation_])) {
      continue;
    }
    if (!cells_.empty()) Add(cells_.Take());
    for (const Region region : scratch_) arena_.Free(region);
    scratch_.clear();
    for (; freed < operation_; ++freed) {
      for (const int block : last_read_[freed]) arena_.Free(arena_.TakeRegionOf(block));
    }
  }
}

bool Planner::IsLastReadOf(int block) const {
  const std::vector<int>& readers = flow_.readers[block];
  return readers.back() == operation_ && std::ranges::count(readers, operation_) == 1;
}

}  // namespace runnel

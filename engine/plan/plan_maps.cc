// Plans the primitives that have no weights to pack: maps, reductions and lookups.
#include <algorithm>
#include <numeric>

#include "engine/plan/lanes.h"

namespace runnel {
namespace {

// Cycles for one term of one vector of a reduction.
constexpr double kReductionWork = 1.5;

// An operand of one term, read in place. Literals among data stay literals.
Operand OperandOf(Planner& planner, const Slots& slots) {
  const Program& program = planner.program();
  const Slots distinct = slots.IsRepeat() ? Slots::Range(slots[0], 1) : slots;
  const Block& block = program.blocks[program.BlockOf(slots.high())];
  if (block.values && slots.low() >= block.first) {
    Places starts(distinct.size());
    for (int64_t i = 0; i < distinct.size(); ++i) starts[i] = distinct[i] - block.first;
    return {std::move(starts), {0}, block.values};
  }
  return {planner.arena().PlacesOf(distinct), {0}};
}

Operand OperandOf(Planner& planner, const Grid& grid) {
  if (SharedFloats values = planner.program().Literals(grid.source)) {
    return {grid.rows, grid.columns, std::move(values)};
  }
  return AsOperand(planner, grid);
}

// Drops the table of a feed that needs none.
void Simplify(Feed& feed, int32_t lanes) {
  const int32_t step = feed.kind == Feed::Kind::kVectors ? lanes : 0;
  for (size_t i = 1; i < feed.starts.size(); ++i) {
    if (feed.starts[i] != feed.starts[i - 1] + step) return;
  }
  feed.kind = step != 0 ? Feed::Kind::kDense : Feed::Kind::kUniform;
  feed.base.offset += feed.starts[0];
  feed.starts = {};
}

int32_t PlaceOutput(Planner& planner, const Slots& output, const std::vector<int32_t>& offsets,
                    int64_t vectors) {
  const Region region = planner.arena().Allocate(vectors * planner.span());
  planner.arena().Assign(output, region, offsets);
  return planner.Floats(region.first);
}

}  // namespace

void PlanOperation(Planner& planner, const Map& map, const std::vector<Slots>& outputs) {
  std::vector<Operand> operands;
  operands.reserve(map.operands.size());
  for (const Slots& slots : map.operands) operands.push_back(OperandOf(planner, slots));
  const auto work = static_cast<double>(map.operands.size() + 2 * map.code.size());
  const Dealing dealing = Deal(operands, outputs[0].size(), planner.span(), work);
  MapStep step{.vectors = dealing.vectors()};
  for (const Operand& operand : operands) {
    Simplify(step.operands.emplace_back(FeedFor(planner, operand, dealing, true)), VectorLanes());
  }
  for (const auto& [op, arguments] : map.code) step.code.push_back({op, arguments, -1});
  const std::vector<int32_t> offsets = dealing.OutputOffsets(planner.span());
  for (size_t i = 0; i < outputs.size(); ++i) {
    step.code[map.results[i] - map.operands.size()].out =
        PlaceOutput(planner, outputs[i], offsets, step.vectors);
  }
  planner.Add(std::move(step));
}

void PlanOperation(Planner& planner, const Reduce& reduce, const std::vector<Slots>& outputs) {
  std::vector<Operand> operands = {OperandOf(planner, reduce.a)};
  if (reduce.b) operands.push_back(OperandOf(planner, *reduce.b));
  const Dealing dealing = Deal(operands, outputs[0].size(), planner.span(), kReductionWork);
  const int64_t vectors = (dealing.vectors() + ReduceStep::kTogether - 1) / ReduceStep::kTogether *
                          ReduceStep::kTogether;
  ReduceStep step{.op = reduce.op};
  bool may_splat = reduce.b.has_value();
  for (const Operand& operand : operands) {
    Feed& feed = step.operands.emplace_back(FeedFor(planner, operand, dealing, may_splat));
    feed.starts.resize(vectors, feed.starts.back());
    may_splat &= feed.kind != Feed::Kind::kSplats;
  }
  if (step.operands.front().kind == Feed::Kind::kSplats)
    std::swap(step.operands[0], step.operands[1]);
  step.out = PlaceOutput(planner, outputs[0], dealing.OutputOffsets(planner.span()), vectors);
  planner.Add(std::move(step));
}

void PlanOperation(Planner& planner, const Lookup& lookup, const std::vector<Slots>& outputs) {
  LookupStep step{.rows = static_cast<int32_t>(lookup.table.size() / lookup.width),
                  .width = static_cast<int32_t>(lookup.width)};
  const SharedFloats table = planner.program().Literals(lookup.table);
  step.table = table ? Address{planner.Hold(table)} : AsRun(planner, lookup.table);
  const Rows indices = AsRows(planner, lookup.index, lookup.index.size());
  for (int64_t i = 0; i < lookup.index.size(); ++i)
    step.indices.push_back(indices.first + planner.Floats(i));
  step.out = planner.OutputRows(outputs[0], outputs[0].size()).first;
  planner.Add(std::move(step));
}

}  // namespace runnel

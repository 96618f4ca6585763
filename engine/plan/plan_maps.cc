// Plans the primitives that have no weights to pack: maps, reductions and lookups.
#include <algorithm>
#include <map>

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

// The map's code, with each result passed straight to the next instruction where it can be.
std::vector<MapStep::Instruction> Chained(const Map& map) {
  const int operands = static_cast<int>(map.operands.size());
  std::vector<MapStep::Instruction> code;
  for (Map::Instruction instruction : map.code) {
    std::array<int, 3>& arguments = instruction.arguments;
    const int last = code.empty() ? -1 : operands + static_cast<int>(code.size()) - 1;
    if (Commutes(instruction.op) && arguments[1] == last) std::swap(arguments[0], arguments[1]);
    if (arguments[0] == last) arguments[0] = MapStep::kLastResult;
    for (int i = 0; i < Arity(instruction.op); ++i) {
      if (arguments[i] >= operands) code[arguments[i] - operands].keep = true;
    }
    code.push_back({instruction.op, arguments, false, -1});
  }
  return code;
}

int32_t PlaceOutput(Planner& planner, const Slots& output, const std::vector<int32_t>& offsets,
                    int64_t vectors) {
  const Region region = planner.arena().Allocate(vectors * planner.span());
  planner.arena().Assign(output, region, offsets);
  return planner.Floats(region.first);
}

// Brings together the vectors that take the same factors, as a depthwise filter's positions do, if
// there are enough of them. A short group repeats its last vector.
bool GroupBySharedFactor(ReduceStep& step) {
  constexpr size_t kGroup = ReduceStep::kSharingGroup;
  // Regrouping only this many at a time keeps what they read in cache.
  constexpr size_t kStretch = 1024;
  std::vector<int32_t> a_starts, b_starts, outs;
  for (size_t first = 0; first < step.outs.size(); first += kStretch) {
    std::map<int32_t, std::vector<size_t>> by_factor;
    for (size_t i = first; i < std::min(first + kStretch, step.outs.size()); ++i) {
      by_factor[step.operands[1].starts[i]].push_back(i);
    }
    for (const auto& [factor, vectors] : by_factor) {
      for (size_t i = 0; i < vectors.size() || i % kGroup != 0; ++i) {
        const size_t vector = vectors[std::min(i, vectors.size() - 1)];
        if (i % kGroup == 0) b_starts.push_back(factor);
        a_starts.push_back(step.operands[0].starts[vector]);
        outs.push_back(step.outs[vector]);
      }
    }
  }
  if (2 * outs.size() > 3 * step.outs.size()) return false;
  step.operands[0].starts = std::move(a_starts);
  step.operands[1].starts = std::move(b_starts);
  step.outs = std::move(outs);
  step.shares_b = true;
  return true;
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
  step.code = Chained(map);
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
  ReduceStep step{.op = reduce.op};
  bool may_splat = reduce.b.has_value();
  for (const Operand& operand : operands) {
    may_splat &= step.operands.emplace_back(FeedFor(planner, operand, dealing, may_splat)).kind !=
                 Feed::Kind::kSplats;
  }
  if (step.operands.front().kind == Feed::Kind::kSplats)
    std::swap(step.operands[0], step.operands[1]);
  const int32_t out =
      PlaceOutput(planner, outputs[0], dealing.OutputOffsets(planner.span()), dealing.vectors());
  for (int32_t i = 0; i < dealing.vectors(); ++i)
    step.outs.push_back(out + planner.Floats(i * planner.span()));
  if (!reduce.b || !GroupBySharedFactor(step)) {
    const size_t padded =
        (step.outs.size() + ReduceStep::kGroup - 1) / ReduceStep::kGroup * ReduceStep::kGroup;
    for (Feed& feed : step.operands) feed.starts.resize(padded, feed.starts.back());
    step.outs.resize(padded, step.outs.back());
  }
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

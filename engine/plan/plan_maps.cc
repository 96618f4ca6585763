// Plans maps.
#include <algorithm>
#include <optional>

#include "engine/plan/lanes.h"
#include "engine/plan/plan_quantizers.h"

namespace runnel {
namespace {

// A smaller map stays in L1 wherever it writes.
constexpr int32_t kFewestVectorsInPlace = 128;

// An operand of one term, read in place. Literals among data stay literals.
Operand OperandOf(Planner& planner, const Slots& slots) {
  const Program& program = planner.program();
  const Slots distinct = slots.IsRepeat() ? Slots::Range(slots[0], 1) : slots;
  const Block& block = program.blocks[program.BlockOf(slots.high())];
  if (block.values && slots.low() >= block.first) {
    return {distinct.Plus(-block.first), {0}, block.values};
  }
  return {planner.arena().Locate(distinct), {0}};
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

// The block of an operand that the map's one output can replace, vector for vector.
std::optional<int> ReplaceableBlock(Planner& planner, const Map& map, const MapStep& step) {
  const Program& program = planner.program();
  const int last_register = static_cast<int>(map.operands.size() + map.code.size()) - 1;
  if (step.vectors < kFewestVectorsInPlace || map.results != std::vector{last_register}) {
    return std::nullopt;
  }
  for (size_t i = 0; i < map.operands.size(); ++i) {
    const int block = program.BlockOf(map.operands[i].low());
    const Region region = planner.arena().RegionOf(block);
    const Feed& feed = step.operands[i];
    if (feed.kind == Feed::Kind::kDense && feed.base.constants == nullptr &&
        feed.base.offset == planner.Floats(region.first) &&
        region.size == step.vectors * planner.span() && planner.IsLastReadOf(block)) {
      return block;
    }
  }
  return std::nullopt;
}

}  // namespace

void PlanOperation(Planner& planner, const Map& map, const std::vector<Slots>& outputs) {
  if (map.IsExact()) return PlanExactly(planner, map, outputs[0]);
  if (PlanQuantizer(planner, map, outputs[0])) return;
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
  if (const std::optional<int> block = ReplaceableBlock(planner, map, step)) {
    const Region region = planner.arena().TakeRegionOf(*block);
    planner.arena().Assign(outputs[0], region, dealing.OutputOffsets(planner.span()));
    step.code.back().out = planner.Floats(region.first);
    step.in_place = true;
  } else {
    for (size_t i = 0; i < outputs.size(); ++i) {
      step.code[map.results[i] - map.operands.size()].out =
          PlaceOutput(planner, outputs[i], dealing);
    }
  }
  planner.Add(std::move(step));
}

}  // namespace runnel

#include "engine/passes/bounds.h"

#include <algorithm>

#include "engine/values/fold.h"

namespace runnel {
namespace {

Bounds Hull(Bounds a, Bounds b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

double Reach(Bounds a) { return std::max(-a.low, a.high); }

Bounds Times(Bounds a, Bounds b) {
  if (std::isinf(Reach(a)) || std::isinf(Reach(b))) return {};
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

Bounds Unrounded(MapOp op, DataType type, const std::vector<Bounds>& operands) {
  const Bounds a = operands[0];
  const Bounds b = operands[operands.size() / 2];
  if (IsComparison(op)) return {0, 1};
  switch (op) {
    case MapOp::kCast:
    case MapOp::kFloor:
    case MapOp::kCeil:
    case MapOp::kRound:
    case MapOp::kTrunc:
      return {std::floor(a.low), std::ceil(a.high)};
    case MapOp::kNeg:
      return {-a.high, -a.low};
    case MapOp::kAbs:
      return {0, Reach(a)};
    case MapOp::kAdd:
      return {a.low + b.low, a.high + b.high};
    case MapOp::kSub:
      return {a.low - b.high, a.high - b.low};
    case MapOp::kMul:
      return Times(a, b);
    case MapOp::kDiv:
      return IsFloat(type) ? Bounds() : b.low >= 0 ? Hull(a, {0, 0}) : Bounds{-Reach(a), Reach(a)};
    case MapOp::kFmod:
      return {a.low < 0 ? -Reach(b) : 0, Reach(b)};
    case MapOp::kMin:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case MapOp::kMax:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case MapOp::kWhere:
      return Hull(b, operands[2]);
    default:
      return {};
  }
}

}  // namespace

Bounds Bounds::OfType(DataType type) {
  if (IsFloat(type)) return {};
  if (type == DataType::kUint64) return {0, 0x1p64};
  const auto [low, high] = RangeOf(type);
  return {static_cast<double>(low), static_cast<double>(high)};
}

Bounds BoundsOfMap(MapOp op, DataType type, const std::vector<Bounds>& operands) {
  const Bounds bounds = Unrounded(op, type, operands);
  if (std::isnan(bounds.low) || std::isnan(bounds.high)) return {};
  // Rounding keeps order, so it takes the ends to the ends.
  if (type != DataType::kFloat32) return bounds;
  return {static_cast<float>(bounds.low), static_cast<float>(bounds.high)};
}

Bounds BoundsOfReduction(ReduceOp op, Bounds terms, int64_t count) {
  if (op == ReduceOp::kMax || op == ReduceOp::kMin) return terms;
  if (op == ReduceOp::kSum) return Times(terms, {1, static_cast<double>(count)});
  const double reach = std::pow(std::max(Reach(terms), 1.0), count);
  return {terms.low < 0 ? -reach : 0, reach};
}

BlockBounds::BlockBounds(const Program& program) : program_(program) {
  for (const Port& input : program.inputs) Set(input.slots, Bounds::OfType(input.type));
}

Bounds BlockBounds::Of(const Slots& slots) {
  Bounds bounds = {INFINITY, -INFINITY};
  for (const int block : program_.BlocksOf(slots)) bounds = Hull(bounds, OfBlock(block));
  return bounds;
}

void BlockBounds::Set(const Slots& output, Bounds bounds) {
  known_.resize(program_.blocks.size());
  if (!output.empty()) known_[program_.BlockOf(output.low())] = bounds;
}

Bounds BlockBounds::OfBlock(int index) {
  known_.resize(program_.blocks.size());
  if (const SharedFloats& values = program_.blocks[index].values; values && !known_[index]) {
    Bounds bounds = {INFINITY, -INFINITY};
    for (const float value : *values) bounds = Hull(bounds, {value, value});
    const bool is_known = !program_.blocks[index].exact && bounds.low <= bounds.high;
    known_[index] = is_known ? bounds : Bounds::OfType(program_.blocks[index].type);
  }
  return known_[index].value_or(Bounds());
}

}  // namespace runnel

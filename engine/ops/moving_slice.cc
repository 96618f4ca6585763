#include "engine/ops/moving_slice.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "engine/algebra/arithmetic.h"

namespace runnel {
namespace {

// A sum of slots, each times a factor, with the constant under kOne. It wraps, as integers do.
using LinearForm = std::map<Slot, uint64_t>;
constexpr Slot kOne = -1;

LinearForm AddMultiple(LinearForm sum, const LinearForm& more, uint64_t factor) {
  for (const auto& [slot, times] : more) {
    if ((sum[slot] += times * factor) == 0) sum.erase(slot);
  }
  return sum;
}

LinearForm ConstantForm(int64_t value) { return AddMultiple({}, {{kOne, 1}}, value); }

std::optional<int64_t> ConstantIn(const LinearForm& form) {
  if (form.empty()) return 0;
  if (form.size() > 1 || !form.contains(kOne)) return std::nullopt;
  return static_cast<int64_t>(form.at(kOne));
}

// Traces integers back through sums and products with constants.
class LinearTracer {
 public:
  explicit LinearTracer(const Program& program) : program_(program) {}

  LinearForm Of(const Value& scalar) {
    return scalar.IsConstant() ? ConstantForm(scalar.ints()[0]) : Of(scalar.slots()[0], 0);
  }

 private:
  static constexpr int kDeepest = 64;

  LinearForm Of(Slot slot, int depth) {
    if (const auto known = forms_.find(slot); known != forms_.end()) return known->second;
    return forms_[slot] = depth < kDeepest ? Derive(slot, depth) : LinearForm{{slot, 1}};
  }

  LinearForm Derive(Slot slot, int depth) {
    if (const auto literal = program_.LiteralAt(slot, DataType::kInt64)) {
      return ConstantForm(*literal);
    }
    const Block& block = program_.blocks[program_.BlockOf(slot)];
    const Map* map = std::get_if<Map>(&program_.operations[block.operation].primitive);
    if (map == nullptr || IsFloat(map->type)) return {{slot, 1}};
    std::vector<LinearForm> terms;
    for (const Slots& operand : map->operands) {
      terms.push_back(Of(operand[slot - block.first], depth + 1));
    }
    const MapOp op = map->code[0].op;
    // What wraps at 32 bits is no position, and fails the slice's own check.
    if (IsExact(map->type)) {
      if (op == MapOp::kCast) return terms[0];
      if (op == MapOp::kNeg) return AddMultiple({}, terms[0], -1);
      if (op == MapOp::kAdd) return AddMultiple(terms[0], terms[1], 1);
      if (op == MapOp::kSub) return AddMultiple(terms[0], terms[1], -1);
      for (int side = 0; side < 2 && op == MapOp::kMul; ++side) {
        if (const auto factor = ConstantIn(terms[side])) {
          return AddMultiple({}, terms[1 - side], *factor);
        }
      }
    }
    // An exporter may compute the same thing twice.
    return {{twins_.try_emplace({op, map->type, terms}, slot).first->second, 1}};
  }

  const Program& program_;
  std::map<Slot, LinearForm> forms_;
  std::map<std::tuple<MapOp, DataType, std::vector<LinearForm>>, Slot> twins_;
};

}  // namespace

std::optional<int64_t> KnownDistance(const Expr& from, const Expr& to) {
  if (IsFloat(from.type()) || IsFloat(to.type())) Refuse("expected an integer");
  LinearTracer tracer(from.builder().program());
  const LinearForm start = tracer.Of(from);
  return ConstantIn(AddMultiple(tracer.Of(to), start, -1));
}

std::optional<Expr> MovingSlice(const Expr& x, int axis, const Expr& start, const Expr& end,
                                int64_t step) {
  if (step == 0) Refuse("a step is zero");
  const int64_t size = x.dim(axis);
  const int64_t direction = step > 0 ? 1 : -1;
  const int64_t length = KnownDistance(start, end).value_or(0);
  if (length < -size || length > size || length * direction <= 0) return std::nullopt;
  const int64_t span = length * direction;
  const int64_t stride = std::abs(std::clamp(step, -size, size));
  const int64_t count = (span + stride - 1) / stride;

  // Past twice the size, all starts are out of range alike.
  const Expr given = Clamp(start.Cast(DataType::kInt64), -2 * size - 1, 2 * size + 1);
  const auto from_front = [&](const Expr& bound) {
    return Where(Less(bound, 0), bound + size, bound);
  };
  const int64_t last = step > 0 ? size : size - 1;
  const Expr first = Clamp(from_front(given), 0, last);
  const Expr past = Clamp(from_front(given + length), step > 0 ? 0 : -1, last);
  const Expr reach = (past - first) * direction;
  Require(x.builder(), And(Less((count - 1) * stride, reach), LessOrEqual(reach, count * stride)),
          absl::StrCat("its slice of ", count, " runs off an end of axis ", axis, " of shape ",
                       ShapeText(x.shape())));
  const Expr steps = x.With(Value::Ints({count}, Iota(0, count))) * (stride * direction);
  const Expr positions = Clamp(first + steps, 0, size - 1);
  return x.With(TakeRows(x.builder(), x.MoveAxis(axis, 0), positions)).MoveAxis(0, axis);
}

}  // namespace runnel

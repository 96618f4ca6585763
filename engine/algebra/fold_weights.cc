#include "engine/algebra/fold_weights.h"

#include <algorithm>
#include <bit>

#include "engine/algebra/movement.h"
#include "engine/values/derived_weights.h"
#include "engine/values/weight_pool.h"

namespace runnel {
namespace {

// A longer chain is computed at once, or a loop of w = w + w would double its cost at every trip.
constexpr int64_t kMostReaders = 256;

Value Derived(Builder& builder, DataType type, const Shape& shape, SharedWeights weights) {
  const bool stays = weights->size() >= kFewestWeights && weights->readers() <= kMostReaders;
  Value value(type, shape, std::move(weights));
  if (stays) return value;
  builder.Reserve(shape);
  return value.Plain();
}

bool HasWeights(const std::vector<Value>& values) {
  return std::ranges::any_of(values, [](const Value& x) { return x.weights() != nullptr; });
}

bool IsPlainZeros(const Value& x) {
  const auto is_zero = [](float value) { return std::bit_cast<uint32_t>(value) == 0; };
  return x.weights() == nullptr && std::ranges::all_of(*x.AsFloats(), is_zero);
}

}  // namespace

std::optional<Value> ViewWeights(Builder& builder, const Value& x, const Shape& shape,
                                 const Strided& positions) {
  if (x.weights() == nullptr) return std::nullopt;
  return Derived(builder, x.type(), shape, ViewOf(x.AsWeights(), positions));
}

std::optional<Value> TakeWeights(Builder& builder, const Value& x, int axis,
                                 const std::vector<int64_t>& positions, const Shape& shape) {
  if (x.weights() == nullptr) return std::nullopt;
  builder.Reserve(shape);
  return Derived(builder, x.type(), shape,
                 TakeFrom(x.AsWeights(), x.shape()[axis], Strides(shape)[axis], positions));
}

std::optional<Value> JoinWeights(Builder& builder, const std::vector<Value>& parts, int axis,
                                 const Shape& shape) {
  const DataType type = parts[0].type();
  const auto is_alike = [&](const Value& part) { return part.IsConstant() && part.type() == type; };
  if (!HasWeights(parts) || !std::ranges::all_of(parts, is_alike)) return std::nullopt;
  builder.Reserve(shape);
  std::vector<SharedWeights> all(parts.size());
  std::ranges::transform(parts, all.begin(), &Value::AsWeights);
  return Derived(builder, type, shape,
                 JoinOf(std::move(all), ElementCount(std::span(shape).first(axis))));
}

std::optional<Value> MapWeights(Builder& builder, MapOp op, const std::vector<Value>& operands,
                                DataType type, const Shape& shape) {
  const int64_t size = ElementCount(shape);
  const auto is_whole = [&](const Value& x) { return x.weights() != nullptr && x.size() == size; };
  if (!IsFloat(type) || !WeightPool::Takes(type, size) ||
      std::ranges::none_of(operands, is_whole)) {
    return std::nullopt;
  }
  // The zero point of most quantised weights.
  if (op == MapOp::kSub && IsPlainZeros(operands[1])) return Reshape(operands[0], shape);
  std::vector<SharedWeights> spread;
  spread.reserve(operands.size());
  for (const Value& x : operands) {
    spread.push_back(ViewOf(x.AsWeights(), {0, shape, BroadcastStrides(x.shape(), shape)}));
  }
  return Derived(builder, type, shape, MapOf(op, std::move(spread)));
}

std::optional<Value> CastWeights(Builder& builder, const Value& x, DataType type) {
  if (x.weights() == nullptr) return std::nullopt;
  if (type == DataType::kFloat32) return Value(type, x.shape(), x.elements());
  if (type != DataType::kFloat16 && type != DataType::kBFloat16) return std::nullopt;
  const MapOp round = type == DataType::kFloat16 ? MapOp::kToFloat16 : MapOp::kToBFloat16;
  return MapWeights(builder, round, {x}, type, x.shape());
}

}  // namespace runnel

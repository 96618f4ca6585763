// Movement and arithmetic on constants that are weights, at a cost that is the same for any size.
// Each function gives nothing where its operands or its result must be plain.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/program/builder.h"
#include "engine/values/strided.h"

namespace runnel {

std::optional<Value> ViewWeights(Builder& builder, const Value& x, const Shape& shape,
                                 const Strided& positions);
// `shape` is that of the result, in this and the next two.
std::optional<Value> TakeWeights(Builder& builder, const Value& x, int axis,
                                 const std::vector<int64_t>& positions, const Shape& shape);
// No part is empty.
std::optional<Value> JoinWeights(Builder& builder, const std::vector<Value>& parts, int axis,
                                 const Shape& shape);
// The operands are constants.
std::optional<Value> MapWeights(Builder& builder, MapOp op, const std::vector<Value>& operands,
                                DataType type, const Shape& shape);
std::optional<Value> CastWeights(Builder& builder, const Value& x, DataType type);

}  // namespace runnel

// Arithmetic on constants, and the range of each integer type.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/values/map_op.h"
#include "engine/values/value.h"

namespace runnel {

// The type that `op` works in: that of its first value, with float32 for the short floats, and
// float64 where an integer meets a float.
DataType ComputedAs(MapOp op, const std::vector<Value>& operands);

// `operands` are constants of one shape.
Value FoldMap(MapOp op, const std::vector<Value>& operands, DataType type);
Value FoldCast(const Value& x, DataType type);
// Reduces each row of x [rows,length].
Value FoldRows(ReduceOp op, const Value& x);
// a [count,m,k] times b [count,k,n], as float32.
Value FoldProduct(const Value& a, const Value& b);

// Rounds towards zero, saturates, and takes NaN to 0.
int64_t Truncate(double value);

struct IntegerRange {
  int64_t low;
  int64_t high;
};
IntegerRange RangeOf(DataType type);

}  // namespace runnel

// Element-wise work, conversions, reductions, run-time checks and run-time indexing.
#pragma once

#include <string_view>
#include <vector>

#include "engine/program/builder.h"

namespace runnel {

// Broadcasts the operands. A comparison gives bool, kWhere its second operand's type, and all else
// its first operand's. Integers and float64 are exact: integers wrap, their division truncates, and
// a chunk fails on division by zero. float16 and bfloat16 are computed in float32.
Value Apply(Builder& builder, MapOp op, const std::vector<Value>& operands);

// ONNX's Cast. A chunk fails on a float that no integer of 32 or 64 bits, as `type` has, can hold.
Value Cast(Builder& builder, const Value& x, DataType type);

// Gives `type` to a result that was computed in float32 from operands of that type. Refuses
// float64, and fails the chunk on an integer past kMaxExactInteger.
Value AsResult(Builder& builder, const Value& result, DataType type);

// Reduced axes stay, with size 1. `axes` are non-negative and distinct.
Value ReduceAxes(Builder& builder, ReduceOp op, const Value& x, const std::vector<int64_t>& axes);

// The least or greatest of all of float32 `x`, as a scalar. If that is zero, it may have either
// sign.
Value ExtremeOf(Builder& builder, ReduceOp op, const Value& x);

// Fails the chunk, or the load if `ok` is constant, unless every element of `ok` is true.
void Require(Builder& builder, const Value& ok, std::string_view message);

// Rows of `table` [rows, ...] at `index`, giving [*index.shape, ...]. A negative index counts from
// the end, and one out of range fails the chunk.
Value TakeRows(Builder& builder, const Value& table, const Value& index);

}  // namespace runnel

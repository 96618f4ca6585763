// The element-wise functions and reductions that the kernels compute.
#pragma once

#include <cstdint>
#include <string_view>

#include "engine/datum.h"

namespace runnel {

enum class MapOp : uint8_t {
  // One operand.
  kNeg,
  kAbs,
  kSqrt,
  kFloor,
  kCeil,
  kRound,  // Halves go to even.
  kTrunc,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSigmoid,
  kTanh,
  kErf,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kToFloat16,  // Rounds to the nearest value of that type.
  kToBFloat16,
  kCast,  // The operand, in the type of its map.
  // Two operands.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMin,  // A NaN in the first operand comes through; put a constant bound second.
  kMax,
  kPow,
  kFmod,    // Has the sign of the first operand.
  kLeak,    // a < 0 ? a * b : a
  kRandom,  // A hash of both operands' bits, uniform over the multiples of 2^-24 in [0, 1).
  kEqual,   // Comparisons give 1 or 0.
  kLess,
  kLessOrEqual,
  // Three operands.
  kWhere,  // a != 0 ? b : c
};

enum class ReduceOp : uint8_t { kSum, kProduct, kMax, kMin };

constexpr int Arity(MapOp op) { return op < MapOp::kAdd ? 1 : op < MapOp::kWhere ? 2 : 3; }
constexpr bool Commutes(MapOp op) { return op == MapOp::kAdd || op == MapOp::kMul; }
constexpr bool IsComparison(MapOp op) { return op >= MapOp::kEqual && op <= MapOp::kLessOrEqual; }
std::string_view OpName(MapOp op);

// The definition of each function: constants fold with it, and the kernels are tested against it.
float Evaluate(MapOp op, float a, float b = 0, float c = 0);
// The same for operands and a result of `type`, an integer type or float64. Integers wrap, their
// division truncates, and dividing one by zero gives zero.
Datum EvaluateExactly(MapOp op, DataType type, Datum a, Datum b = 0, Datum c = 0);

MapOp Combiner(ReduceOp op);
// What a reduction of nothing gives.
float Identity(ReduceOp op);

}  // namespace runnel

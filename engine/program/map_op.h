// The element-wise functions and reductions that the kernels compute.
#pragma once

#include <cstdint>
#include <string_view>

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
std::string_view OpName(MapOp op);

// The definition of each function: constants fold with it, and the kernels are tested against it.
float Evaluate(MapOp op, float a, float b = 0, float c = 0);

MapOp Combiner(ReduceOp op);
// What a reduction of nothing gives.
float Identity(ReduceOp op);

}  // namespace runnel

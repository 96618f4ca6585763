#include "engine/values/map_op.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "engine/tensor.h"

namespace runnel {
namespace {

float Random(float a, float b) {
  // The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
  uint64_t x = (uint64_t{std::bit_cast<uint32_t>(a)} << 32 | std::bit_cast<uint32_t>(b)) +
               0x9e3779b97f4a7c15;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return static_cast<float>(x >> 40) * 0x1p-24F;
}

template <class Real>
Real EvaluateReals(MapOp op, Real a, Real b, Real c) {
  switch (op) {
    case MapOp::kNeg:
      return -a;
    case MapOp::kAbs:
      return std::fabs(a);
    case MapOp::kSqrt:
      return std::sqrt(a);
    case MapOp::kFloor:
      return std::floor(a);
    case MapOp::kCeil:
      return std::ceil(a);
    case MapOp::kRound:
      return std::nearbyint(a);
    case MapOp::kTrunc:
      return std::trunc(a);
    case MapOp::kExp:
      return std::exp(a);
    case MapOp::kExpm1:
      return std::expm1(a);
    case MapOp::kLog:
      return std::log(a);
    case MapOp::kLog1p:
      return std::log1p(a);
    case MapOp::kSigmoid:
      return 1 / (1 + std::exp(-a));
    case MapOp::kTanh:
      return std::tanh(a);
    case MapOp::kErf:
      return std::erf(a);
    case MapOp::kSin:
      return std::sin(a);
    case MapOp::kCos:
      return std::cos(a);
    case MapOp::kTan:
      return std::tan(a);
    case MapOp::kAsin:
      return std::asin(a);
    case MapOp::kAcos:
      return std::acos(a);
    case MapOp::kAtan:
      return std::atan(a);
    case MapOp::kSinh:
      return std::sinh(a);
    case MapOp::kCosh:
      return std::cosh(a);
    case MapOp::kAsinh:
      return std::asinh(a);
    case MapOp::kAcosh:
      return std::acosh(a);
    case MapOp::kAtanh:
      return std::atanh(a);
    case MapOp::kToFloat16:
      return RoundTo(DataType::kFloat16, a);
    case MapOp::kToBFloat16:
      return RoundTo(DataType::kBFloat16, a);
    case MapOp::kCast:
      return a;
    case MapOp::kAdd:
      return a + b;
    case MapOp::kSub:
      return a - b;
    case MapOp::kMul:
      return a * b;
    case MapOp::kDiv:
      return a / b;
    case MapOp::kMin:
      return b < a ? b : a;
    case MapOp::kMax:
      return b > a ? b : a;
    case MapOp::kPow:
      return std::pow(a, b);
    case MapOp::kFmod:
      return std::fmod(a, b);
    case MapOp::kLeak:
      return a < 0 ? a * b : a;
    case MapOp::kRandom:
      return Random(a, b);
    case MapOp::kEqual:
      return a == b ? 1 : 0;
    case MapOp::kLess:
      return a < b ? 1 : 0;
    case MapOp::kLessOrEqual:
      return a <= b ? 1 : 0;
    case MapOp::kWhere:
      break;
  }
  return a != 0 ? b : c;
}

uint64_t WrappingPower(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) power *= base;
  }
  return power;
}

// `Integer` is int64_t or uint64_t. The result wraps at 64 bits.
template <class Integer>
uint64_t EvaluateIntegers(MapOp op, Integer a, Integer b, Integer c) {
  const auto wrapping = static_cast<uint64_t>(a);
  // The least int64 cannot be divided by it.
  const bool by_minus_one = std::cmp_equal(b, -1);
  switch (op) {
    case MapOp::kFloor:
    case MapOp::kCeil:
    case MapOp::kRound:
    case MapOp::kTrunc:
    case MapOp::kCast:
      return a;
    case MapOp::kNeg:
      return -wrapping;
    case MapOp::kAbs:
      return std::cmp_less(a, 0) ? -wrapping : wrapping;
    case MapOp::kAdd:
      return wrapping + b;
    case MapOp::kSub:
      return wrapping - b;
    case MapOp::kMul:
      return wrapping * b;
    case MapOp::kDiv:
      return by_minus_one ? -wrapping : b == 0 ? 0 : a / b;
    case MapOp::kFmod:
      return by_minus_one || b == 0 ? 0 : a % b;
    case MapOp::kMin:
      return std::min(a, b);
    case MapOp::kMax:
      return std::max(a, b);
    case MapOp::kPow:
      if (std::cmp_greater_equal(b, 0)) return WrappingPower(a, b);
      return a == 1 || std::cmp_equal(a, -1) ? WrappingPower(a, b & 1) : 0;
    case MapOp::kLeak:
      return std::cmp_less(a, 0) ? wrapping * b : wrapping;
    case MapOp::kEqual:
      return a == b ? 1 : 0;
    case MapOp::kLess:
      return a < b ? 1 : 0;
    case MapOp::kLessOrEqual:
      return a <= b ? 1 : 0;
    case MapOp::kWhere:
      return a != 0 ? b : c;
    default:
      return CastDatum(DatumOf(EvaluateReals<double>(op, a, b, c)), DataType::kFloat64,
                       DataType::kInt64);
  }
}

}  // namespace

std::string_view OpName(MapOp op) {
  static constexpr std::array<std::string_view, static_cast<int>(MapOp::kWhere) + 1> kNames = {
      "neg",  "abs",    "sqrt",    "floor", "ceil",    "round", "trunc", "exp",     "expm1",
      "log",  "log1p",  "sigmoid", "tanh",  "erf",     "sin",   "cos",   "tan",     "asin",
      "acos", "atan",   "sinh",    "cosh",  "asinh",   "acosh", "atanh", "float16", "bfloat16",
      "cast", "add",    "sub",     "mul",   "div",     "min",   "max",   "pow",     "fmod",
      "leak", "random", "equal",   "less",  "at_most", "where"};
  return kNames[static_cast<int>(op)];
}

float Evaluate(MapOp op, float a, float b, float c) { return EvaluateReals(op, a, b, c); }

Datum EvaluateExactly(MapOp op, DataType type, Datum a, Datum b, Datum c) {
  if (IsFloat(type)) return DatumOf(EvaluateReals(op, DoubleOf(a), DoubleOf(b), DoubleOf(c)));
  const uint64_t result = type == DataType::kUint64 ? EvaluateIntegers<uint64_t>(op, a, b, c)
                                                    : EvaluateIntegers<int64_t>(op, a, b, c);
  return CastDatum(static_cast<Datum>(result), DataType::kInt64, type);
}

MapOp Combiner(ReduceOp op) {
  constexpr std::array kCombiners = {MapOp::kAdd, MapOp::kMul, MapOp::kMax, MapOp::kMin};
  return kCombiners[static_cast<int>(op)];
}

float Identity(ReduceOp op) {
  constexpr std::array kIdentities = {0.0F, 1.0F, -INFINITY, INFINITY};
  return kIdentities[static_cast<int>(op)];
}

}  // namespace runnel

// A Value that knows its Builder, so that a lowering reads as the formula that it implements.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/program/builder.h"

namespace runnel {

using Axes = std::vector<int64_t>;

// Axes passed to its methods are non-negative, except to dim, Axis and NewAxis. All throw
// ModelError.
class Expr : public Value {
 public:
  Expr(Builder& builder, Value value) : Value(std::move(value)), builder_(&builder) {}

  Builder& builder() const { return *builder_; }
  // Another value in the same builder.
  Expr With(Value value) const { return {*builder_, std::move(value)}; }
  // A scalar of this value's type.
  Expr Like(double number) const { return With(Scalar(number, type())); }
  Expr ZerosOf(const Shape& shape) const { return Like(0).Expand(shape); }
  // The int64 positions along one axis, shaped to broadcast against this value.
  Expr Positions(int axis) const;

  // Checks an axis from the file, and counts a negative one from the back.
  int Axis(int64_t axis) const;
  // The same for the place of an axis that is to be added.
  int NewAxis(int64_t axis) const { return Unsqueeze(0).Axis(axis); }
  int64_t dim(int64_t axis) const { return shape()[Axis(axis)]; }
  // The number of elements in axes [first, last).
  int64_t Count(int first, int last) const;

  Expr Reshape(Shape shape) const;
  Expr Flatten() const { return Reshape({size()}); }
  Expr Unsqueeze(int axis) const;
  Expr Squeeze(int axis) const;
  // Reshapes a vector to broadcast along `axis` of a value of `rank`.
  Expr Along(int axis, int rank) const;
  Expr Transpose(const Axes& order) const;
  Expr MoveAxis(int from, int to) const;
  Expr Slice(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  // One position, without its axis.
  Expr At(int axis, int64_t position) const { return Slice(axis, position, 1).Squeeze(axis); }
  Expr Take(int axis, const std::vector<int64_t>& positions) const;
  Expr Expand(const Shape& shape) const;
  // A negative amount cuts.
  Expr Pad(int axis, int64_t before, int64_t after, const Value& fill) const;

  Expr Cast(DataType type) const;
  Expr ToFloat() const { return Cast(DataType::kFloat32); }
  // To float64 if its type is exact, and otherwise to float32.
  Expr ToReal() const;
  // These keep the reduced axes, with size 1.
  Expr Reduce(ReduceOp op, const Axes& axes) const;
  Expr Sum(const Axes& axes) const { return Reduce(ReduceOp::kSum, axes); }
  Expr Mean(const Axes& axes) const;
  // The int64 position of the first, or last, element equal to the kMax or kMin along `axis`.
  Expr ArgReduce(ReduceOp op, int axis, bool last = false) const;

 private:
  Builder* builder_;
};

// Counts a list of that many against the builder's memory.
void ReserveExprs(Builder& builder, int64_t count);

// first, first + 1, ..., last - 1.
std::vector<int64_t> Iota(int64_t first, int64_t last);

Expr Concat(const std::vector<Expr>& parts, int axis);
// Along a new axis.
Expr Stack(std::vector<Expr> parts, int axis);
Expr MatMul(const Expr& a, const Expr& b, bool transpose_b = false);

// An Expr, or a number that takes the type of the Expr beside it.
class Operand {
 public:
  Operand(const Expr& expr) : expr_(&expr) {}  // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)

  Expr Beside(const Operand& other) const { return expr_ ? *expr_ : other.expr_->Like(number_); }

 private:
  const Expr* expr_ = nullptr;
  double number_ = 0;
};

Expr Apply(MapOp op, const Expr& x);
Expr Apply(MapOp op, Operand a, Operand b);
Expr Where(const Expr& condition, Operand a, Operand b);

inline Expr operator+(Operand a, Operand b) { return Apply(MapOp::kAdd, a, b); }
inline Expr operator-(Operand a, Operand b) { return Apply(MapOp::kSub, a, b); }
inline Expr operator*(Operand a, Operand b) { return Apply(MapOp::kMul, a, b); }
inline Expr operator/(Operand a, Operand b) { return Apply(MapOp::kDiv, a, b); }
inline Expr operator-(const Expr& x) { return Apply(MapOp::kNeg, x); }
inline Expr Min(Operand a, Operand b) { return Apply(MapOp::kMin, a, b); }
inline Expr Max(Operand a, Operand b) { return Apply(MapOp::kMax, a, b); }
inline Expr Clamp(const Expr& x, Operand low, Operand high) { return Min(Max(x, low), high); }
inline Expr Equal(Operand a, Operand b) { return Apply(MapOp::kEqual, a, b); }
inline Expr Less(Operand a, Operand b) { return Apply(MapOp::kLess, a, b); }
inline Expr LessOrEqual(Operand a, Operand b) { return Apply(MapOp::kLessOrEqual, a, b); }
inline Expr Abs(const Expr& x) { return Apply(MapOp::kAbs, x); }
inline Expr Sqrt(const Expr& x) { return Apply(MapOp::kSqrt, x); }
inline Expr Exp(const Expr& x) { return Apply(MapOp::kExp, x); }
inline Expr Log(const Expr& x) { return Apply(MapOp::kLog, x); }
inline Expr Sigmoid(const Expr& x) { return Apply(MapOp::kSigmoid, x); }
inline Expr Tanh(const Expr& x) { return Apply(MapOp::kTanh, x); }

inline Expr Not(const Expr& x) { return Equal(x, 0); }
inline Expr Or(const Expr& a, const Expr& b) { return Max(a, b); }
// Constant as soon as either side is all false, which is what ends a loop.
Expr And(const Expr& a, const Expr& b);

// Whether `x` is a constant whose every element is `number`.
bool IsAll(const Value& x, float number);

}  // namespace runnel

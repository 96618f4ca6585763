// Fourier transforms and their windows. A last axis of 2 holds real and imaginary parts.
#include <cmath>
#include <numbers>

#include "engine/algebra/movement.h"
#include "engine/ops/families.h"
#include "engine/structure/fourier.h"

namespace runnel {
namespace {

// Along the last axis but one.
Expr Transform(const Expr& x, bool inverse) {
  CheckRange("the size of the last axis", x.dim(-1), 1, 2);
  Shape shape = x.shape();
  shape.back() = 2;
  if (x.size() == 0) return x.ZerosOf(shape);
  const Expr rows = x.Reshape({x.Count(0, x.rank() - 2), x.dim(-2), x.dim(-1)});
  return x.With(Retype(Dft(x.builder(), rows, inverse), x.type())).Reshape(shape);
}

// Cuts the last axis but one to `length`, or adds zeros behind.
Expr Fit(const Expr& x, int64_t length) {
  return x.Pad(x.Axis(-2), 0, length - x.dim(-2), x.Like(0));
}

Expr OneSide(const Expr& spectrum) { return Fit(spectrum, spectrum.dim(-2) / 2 + 1); }

// The whole spectrum of a real signal of `length`, from its one side.
Expr BothSides(const Expr& side, int64_t length) {
  CheckRange("the size of the last axis", side.dim(-1), 2, 2);
  const int axis = side.Axis(-2);
  const int64_t mirrored = (length - 1) / 2;
  const Expr half = Fit(side, length / 2 + 1);
  const Expr conjugate = side.With(Value::Floats({2}, {1, -1}));
  return Concat({half, half.Slice(axis, mirrored, mirrored, -1) * conjugate}, axis);
}

// a0 - a1 * cos(t) + a2 * cos(2t), for t through one turn.
Expr CosineWindow(const Op& op, double a0, double a1, double a2) {
  const int64_t size = op.builder().Reserve({CheckRange("the size", op.KnownInt(0), 0)});
  const double period = op.Flag("periodic", true) ? size : size - 1;
  std::vector<float> values(size);
  for (int64_t i = 0; i < size; ++i) {
    const double turn = 2 * std::numbers::pi * i / period;
    values[i] = static_cast<float>(a0 - a1 * std::cos(turn) + a2 * std::cos(2 * turn));
  }
  return op.Wrap(Value::Floats({size}, values))
      .Cast(op.Type("output_datatype", DataType::kFloat32));
}

}  // namespace

Outputs LowerDft(const Op& op) {
  const Expr input = op.Input(0);
  const int inner = input.Axis(-2);
  const int64_t given = op.Has(2) ? op.KnownInt(2) : op.Int("axis", op.opset() < 20 ? 1 : -2);
  const int axis = CheckRange("the axis", input.Axis(given), 0, inner);
  const Expr x = input.MoveAxis(axis, inner);
  const bool inverse = op.Flag("inverse");
  const bool one_sided = op.Flag("onesided");
  const int64_t natural = inverse && one_sided ? 2 * (x.dim(inner) - 1) : x.dim(inner);
  const int64_t length = CheckRange("dft_length", op.Has(1) ? op.KnownInt(1) : natural, 1);
  if (inverse && one_sided) {
    return Transform(BothSides(x, length), true).Slice(inner + 1, 0, 1).MoveAxis(inner, axis);
  }
  const Expr spectrum = Transform(Fit(x, length), inverse);
  return (one_sided ? OneSide(spectrum) : spectrum).MoveAxis(inner, axis);
}

Outputs LowerStft(const Op& op) {
  // PyTorch leaves the last axis off a real signal.
  const Expr signal = op.Input(0).rank() == 2 ? op.Input(0).Unsqueeze(2) : op.Input(0, 3);
  const int64_t samples = signal.dim(1);
  const int64_t hop = CheckRange("frame_step", op.KnownInt(1), 1);
  const int64_t natural = op.Has(2) ? op.Input(2).size() : samples;
  const int64_t length =
      CheckRange("frame_length", op.Has(3) ? op.KnownInt(3) : natural, 1, samples);
  const int64_t count = (samples - length) / hop + 1;
  op.builder().Reserve({count, length});
  const std::vector<int32_t> offsets = Offsets({count, length}, {hop, 1});
  Expr frames = signal.Take(1, {offsets.begin(), offsets.end()})
                    .Reshape({signal.dim(0), count, length, signal.dim(2)});
  if (op.Has(2)) frames = frames * op.Input(2).Reshape({length, 1});
  const Expr spectra = Transform(frames, false);
  return op.Flag("onesided", true) ? OneSide(spectra) : spectra;
}

Outputs LowerHannWindow(const Op& op) { return CosineWindow(op, 0.5, 0.5, 0); }
Outputs LowerBlackmanWindow(const Op& op) { return CosineWindow(op, 0.42, 0.5, 0.08); }

Outputs LowerHammingWindow(const Op& op) {
  const float alpha = op.opset() < 29 ? 25.0F / 46 : 0.54F;
  return CosineWindow(op, op.Float("alpha", alpha), op.Float("beta", 1 - alpha), 0);
}

}  // namespace runnel

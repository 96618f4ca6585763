#include "engine/kernels/gates.h"

#include <algorithm>

#include "engine/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/gates.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace runnel::HWY_NAMESPACE {
namespace {

Vec Activate(const Activation& function, Vec x) {
  const Vec alpha = Splat(function.alpha);
  const Vec beta = Splat(function.beta);
  const Vec zero = Splat(0);
  switch (function.kind) {
    case ActivationKind::kSigmoid:
      return Gate(x);
    case ActivationKind::kTanh:
      return Tanh(x);
    case ActivationKind::kRelu:
      return Larger(x, zero);
    case ActivationKind::kAffine:
      return hn::MulAdd(alpha, x, beta);
    case ActivationKind::kLeakyRelu:
      return Leak(x, alpha);
    case ActivationKind::kThresholdedRelu:
      return hn::IfThenZeroElse(hn::Le(x, alpha), x);
    case ActivationKind::kScaledTanh:
      return alpha * Tanh(beta * x);
    case ActivationKind::kHardSigmoid:
      return Smaller(Larger(hn::MulAdd(alpha, x, beta), zero), Splat(1));
    case ActivationKind::kElu:
      return hn::IfThenElse(hn::Lt(x, zero), alpha * Expm1(x), x);
    case ActivationKind::kSoftsign:
      return x / (Splat(1) + hn::Abs(x));
    case ActivationKind::kSoftplus:
      break;
  }
  return Larger(x, zero) + Log1p(Exp(hn::Neg(hn::Abs(x))));
}

// One vector of one row of one step. A plain cell has ONNX's default attributes, and tests for no
// others.
template <CellKind kKind, bool kPlain>
struct Unit {
  const Cell& cell;
  int64_t span;
  const float* input_sums;
  const float* recurrent_sums;
  // Null if there are none.
  const float* peepholes;

  // ONNX's f, g or h.
  template <int kIndex>
  HWY_INLINE Vec Function(Vec x) const {
    if (!kPlain) return Activate(cell.activations[kIndex], x);
    return kIndex == 0 && kKind != CellKind::kRnn ? Gate(x) : Tanh(x);
  }
  template <int kIndex>
  HWY_INLINE Vec Clipped(Vec sum) const {
    return Function<kIndex>(kPlain ? sum : Limit(sum, cell.clip));
  }
  HWY_INLINE Vec Sum(int gate) const {
    return Read(input_sums + gate * span) + Read(recurrent_sums + gate * span);
  }
  HWY_INLINE Vec Peeping(int gate, Vec c) const {
    if (kPlain || peepholes == nullptr) return Clipped<0>(Sum(gate));
    return Clipped<0>(hn::MulAdd(Read(peepholes + gate * span), c, Sum(gate)));
  }

  // i, o, f = f(sum + peephole * c); c' = f * c + i * g(sum); h' = o * h(c'). o sees c'.
  HWY_INLINE Vec Lstm(Vec& c) const {
    const Vec input = Peeping(0, c);
    const Vec forget = !kPlain && cell.input_forget ? Splat(1) - input : Peeping(2, c);
    c = hn::MulAdd(forget, c, input * Clipped<1>(Sum(3)));
    return Peeping(1, c) * Function<2>(c);
  }

  // z, r = f(sum); n = g(x.W + r * (h.R)), or g(x.W + (r * h).R); h' = z * h + (1 - z) * n.
  HWY_INLINE Vec Gru(Vec h) const {
    const Vec update = Clipped<0>(Sum(0));
    const Vec sum = cell.linear_before_reset
                        ? hn::MulAdd(Clipped<0>(Sum(1)), Read(recurrent_sums + 2 * span),
                                     Read(input_sums + 2 * span))
                        : Sum(2);
    return hn::MulAdd(update, h, (Splat(1) - update) * Clipped<1>(sum));
  }
};

template <CellKind kKind, bool kPlain, bool kResetOnly = false>
void RunGates(const RecurrenceStep& layer, const StepRows& rows, const Batch& batch) {
  const Cell cell = layer.cell;
  const int span = layer.span;
  const bool ragged = layer.lengths.first != 0;
  const bool peeps = layer.peepholes.first != 0;
  const Vec time = Splat(rows.time);
  for (int stream = 0; stream < batch.arenas; ++stream) {
    float* arena = batch[stream];
    for (int row = 0; row < layer.batch; ++row) {
      const float* input_sums = arena + rows.input_sums[row];
      const float* recurrent_sums = arena + layer.recurrent_sums[row];
      const float* peepholes = arena + layer.peepholes.first;
      const float* lengths = arena + layer.lengths[row];
      const float* h_in = arena + rows.h_in[row];
      const float* c_in = arena + rows.c_in[row];
      float* h_out = arena + (kResetOnly ? layer.scratch_h : rows.h_out)[row];
      float* c_out = arena + layer.c[row];
      for (int i = 0; i < span; i += kLanes) {
        const Unit<kKind, kPlain> unit{cell, span, input_sums + i, recurrent_sums + i,
                                       peeps ? peepholes + i : nullptr};
        Vec h = Read(h_in + i);
        Vec c = Read(c_in + i);
        if (kResetOnly) {
          h = h * unit.template Clipped<0>(unit.Sum(1));
        } else if (kKind == CellKind::kLstm) {
          h = unit.Lstm(c);
        } else {
          h = kKind == CellKind::kGru ? unit.Gru(h) : unit.template Clipped<0>(unit.Sum(0));
        }
        if (HWY_UNLIKELY(ragged)) {
          const Mask live = hn::Lt(time, Read(lengths + i));
          h = hn::IfThenElse(live, h, Read(h_in + i));
          c = hn::IfThenElse(live, c, Read(c_in + i));
        }
        Write(h, h_out + i);
        if (kKind == CellKind::kLstm) Write(c, c_out + i);
      }
    }
  }
}

void Quantize(const RecurrenceStep& layer, const StepRows& rows, const Batch& batch) {
  for (int stream = 0; stream < batch.arenas; ++stream) {
    float* arena = batch[stream];
    Vec low = Splat(0);
    Vec high = Splat(0);
    for (int row = 0; row < layer.batch; ++row) {
      for (int i = 0; i < layer.span; i += kLanes) {
        const Vec h = hn::IfThenElseZero(hn::FirstN(Floats(), std::min(layer.span - i, kLanes)),
                                         Read(arena + rows.h_in[row] + i));
        low = Smaller(low, h);
        high = Larger(high, h);
      }
    }
    low = hn::MinOfLanes(Floats(), low);
    const Vec range = hn::MaxOfLanes(Floats(), high) - low;
    const Vec scale = hn::IfThenElse(hn::Eq(range, Splat(0)), Splat(1), range / Splat(255));
    const Vec lowest = hn::Round(low / scale);
    for (int row = 0; row < layer.batch; ++row) {
      for (int i = 0; i < layer.span; i += kLanes) {
        const Vec level = hn::Round(Read(arena + rows.h_in[row] + i) / scale);
        Write(Smaller(Larger(level, lowest), lowest + Splat(255)) * scale,
              arena + layer.scratch_h[row] + i);
      }
    }
  }
}

template <bool kPlain>
GateKernels KernelsFor(CellKind kind) {
  constexpr std::array kUpdates = {RunGates<CellKind::kRnn, kPlain>,
                                   RunGates<CellKind::kGru, kPlain>,
                                   RunGates<CellKind::kLstm, kPlain>};
  return {Quantize, RunGates<CellKind::kGru, kPlain, true>, kUpdates[static_cast<int>(kind)]};
}

GateKernels ChooseGates(const RecurrenceStep& layer) {
  const Cell& cell = layer.cell;
  const auto is = [&](int index, ActivationKind kind) {
    return cell.activations[index].kind == kind;
  };
  const bool usual = cell.kind == CellKind::kRnn
                         ? is(0, ActivationKind::kTanh)
                         : is(0, ActivationKind::kSigmoid) && is(1, ActivationKind::kTanh) &&
                               is(2, ActivationKind::kTanh);
  const bool plain =
      usual && std::isinf(cell.clip) && !cell.input_forget && layer.peepholes.first == 0;
  return plain ? KernelsFor<true>(cell.kind) : KernelsFor<false>(cell.kind);
}

}  // namespace
}  // namespace runnel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace runnel {

HWY_EXPORT(ChooseGates);
GateKernels GatesFor(const RecurrenceStep& layer) {
  return HWY_DYNAMIC_DISPATCH(ChooseGates)(layer);
}

}  // namespace runnel
#endif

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

// A step's gates are done in passes over all its rows. Within a pass no activation waits for
// another, so the CPU overlaps them.
enum class Pass : uint8_t {
  kReset,  // A GRU's r * h, for its last gate's product.
  kOpen,   // All that needs only the sums. The gate that the last pass needs waits in h_out.
  kClose,  // The new h.
};

// One vector of one row of one step. A plain cell has ONNX's default attributes, and tests for no
// others.
template <CellKind kKind, bool kPlain>
struct Unit {
  const Cell& cell;
  // From one gate to the next, in the input sums and peepholes, and in the recurrent sums.
  int64_t span;
  int64_t recurrent_span;
  const float* input_sums;
  const float* recurrent_sums;
  // Each of these two is null if there are none.
  const float* peepholes;
  const float* lengths;
  float time;
  const float* h_in;
  const float* c_in;
  float* h_out;
  float* c_out;
  float* scratch;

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
    return Read(input_sums + gate * span) + Read(recurrent_sums + gate * recurrent_span);
  }
  HWY_INLINE Vec Peeping(int gate, Vec c) const {
    if (kPlain || peepholes == nullptr) return Clipped<0>(Sum(gate));
    return Clipped<0>(hn::MulAdd(Read(peepholes + gate * span), c, Sum(gate)));
  }
  // A row past its length keeps its state.
  HWY_INLINE void Commit(Vec state, const float* before, float* after) const {
    if (HWY_UNLIKELY(lengths != nullptr)) {
      state = hn::IfThenElse(hn::Lt(Splat(time), Read(lengths)), state, Read(before));
    }
    Write(state, after);
  }

  // i, o, f = f(sum + peephole * c); c' = f * c + i * g(sum); h' = o * h(c'). o sees c'.
  HWY_INLINE void Lstm(Pass pass) const {
    if (pass == Pass::kClose) return Commit(Read(h_out) * Function<2>(Read(c_out)), h_in, h_out);
    Vec c = Read(c_in);
    const Vec input = Peeping(0, c);
    const Vec forget = !kPlain && cell.input_forget ? Splat(1) - input : Peeping(2, c);
    c = hn::MulAdd(forget, c, input * Clipped<1>(Sum(3)));
    const Vec output = Peeping(1, c);
    Commit(c, c_in, c_out);
    Write(output, h_out);
  }

  // z, r = f(sum); n = g(x.W + r * (h.R)), or g(x.W + (r * h).R); h' = z * h + (1 - z) * n.
  HWY_INLINE void Gru(Pass pass) const {
    if (pass == Pass::kReset) return Write(Clipped<0>(Sum(1)) * Read(h_in), scratch);
    if (pass == Pass::kClose) {
      const Vec update = Read(h_out);
      const Vec candidate = Clipped<1>(Read(scratch));
      return Commit(hn::MulAdd(Splat(1) - update, candidate, update * Read(h_in)), h_in, h_out);
    }
    const Vec sum = cell.linear_before_reset
                        ? hn::MulAdd(Clipped<0>(Sum(1)), Read(recurrent_sums + 2 * recurrent_span),
                                     Read(input_sums + 2 * span))
                        : Sum(2);
    Write(Clipped<0>(Sum(0)), h_out);
    Write(sum, scratch);
  }

  HWY_INLINE void Do(Pass pass) const {
    if (kKind == CellKind::kLstm) return Lstm(pass);
    if (kKind == CellKind::kGru) return Gru(pass);
    Commit(Clipped<0>(Sum(0)), h_in, h_out);
  }
};

template <CellKind kKind, bool kPlain, Pass kPass>
HWY_INLINE void RunPass(const RecurrenceStep& layer, const StepRows& rows,
                        const ArenaBatch& batch) {
  const int64_t span = layer.span;
  const bool ragged = layer.lengths.first != 0;
  const bool peeps = layer.peepholes.first != 0;
  for (int row = 0; row < layer.batch; ++row) {
    // Read once: for all that the compiler knows, a vector store could change them.
    const int64_t input_sums = rows.input_sums[row], recurrent_sums = layer.recurrent_sums[row],
                  peepholes = layer.peepholes.first, lengths = layer.lengths[row],
                  h_in = rows.h_in[row], c_in = rows.c_in[row], h_out = rows.h_out[row],
                  c_out = layer.c[row], scratch = layer.scratch_h[row];
    for (int stream = 0; stream < batch.arenas; ++stream) {
      for (float *at = batch[stream], *end = at + span; at < end; at += kLanes) {
        Unit<kKind, kPlain>{.cell = layer.cell,
                            .span = span,
                            .recurrent_span = span,
                            .input_sums = at + input_sums,
                            .recurrent_sums = at + recurrent_sums,
                            .peepholes = peeps ? at + peepholes : nullptr,
                            .lengths = ragged ? at + lengths : nullptr,
                            .time = rows.time,
                            .h_in = at + h_in,
                            .c_in = at + c_in,
                            .h_out = at + h_out,
                            .c_out = at + c_out,
                            .scratch = at + scratch}
            .Do(kPass);
      }
    }
  }
}

template <CellKind kKind, bool kPlain, Pass... kPasses>
void RunPasses(const RecurrenceStep& layer, const StepRows& rows, const ArenaBatch& batch) {
  (RunPass<kKind, kPlain, kPasses>(layer, rows, batch), ...);
}

// A small cell's time goes to waiting for its own last step, so each trip through memory counts.
template <CellKind kKind, int kVectors>
void RunSmall(const RecurrenceStep& layer, const StepRows& rows, int count, float* arena) {
  static constexpr Cell kCell = {.kind = kKind, .linear_before_reset = true};
  constexpr int kPadded = kVectors * kLanes;
  constexpr int kSums = kCell.gates() * kVectors;
  const int64_t hidden = layer.span;
  const int64_t way = layer.reverse ? -1 : 1;
  const float* h_in = arena + rows.h_in.first;
  float* y = arena + rows.h_out.first;
  const float* input_sums = arena + rows.input_sums.first;
  HWY_ALIGN float sums[kSums * kLanes], h[kPadded], c[kPadded], scratch[kPadded];
  RUNNEL_UNROLL
  for (int i = 0; i < kPadded; i += kLanes) Write(Read(arena + rows.c_in.first + i), c + i);
  for (; count > 0; --count) {
    Vec totals[kSums];
    RUNNEL_UNROLL
    for (Vec& total : totals) total = Splat(0);
    const float* weights = layer.padded_weights;
    for (int64_t k = 0; k < hidden; ++k, weights += kSums * kLanes) {
      RUNNEL_UNROLL
      for (int i = 0; i < kSums; ++i) {
        totals[i] = hn::MulAdd(Splat(h_in[k]), Read(weights + i * kLanes), totals[i]);
      }
    }
    RUNNEL_UNROLL
    for (int i = 0; i < kSums; ++i) {
      Write(kKind == CellKind::kGru ? totals[i] + Read(weights + i * kLanes) : totals[i],
            sums + i * kLanes);
    }
    RUNNEL_UNROLL
    for (int turn = kKind == CellKind::kRnn ? kVectors : 0; turn < 2 * kVectors; ++turn) {
      const int i = turn % kVectors * kLanes;
      Unit<kKind, true>{.cell = kCell,
                        .span = hidden,
                        .recurrent_span = kPadded,
                        .input_sums = input_sums + i,
                        .recurrent_sums = sums + i,
                        .h_in = h_in + i,
                        .c_in = c + i,
                        .h_out = h + i,
                        .c_out = c + i,
                        .scratch = scratch + i}
          .Do(turn < kVectors ? Pass::kOpen : Pass::kClose);
    }
    RUNNEL_UNROLL
    for (int i = 0; i < kPadded; i += kLanes) Write(Read(h + i), y + i);
    h_in = y;
    y += way * rows.h_out.stride;
    input_sums += way * rows.input_sums.stride;
  }
  if (kKind == CellKind::kLstm) {
    RUNNEL_UNROLL
    for (int i = 0; i < kPadded; i += kLanes) Write(Read(c + i), arena + layer.c.first + i);
  }
}

template <int kVectors>
auto SmallKernel(CellKind kind) {
  constexpr std::array kByKind = {RunSmall<CellKind::kRnn, kVectors>,
                                  RunSmall<CellKind::kGru, kVectors>,
                                  RunSmall<CellKind::kLstm, kVectors>};
  return kByKind[static_cast<int>(kind)];
}

void Quantize(const RecurrenceStep& layer, const StepRows& rows, const ArenaBatch& batch) {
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
    arena[layer.h_step] = hn::GetLane(scale);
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
  constexpr std::array kUpdates = {RunPasses<CellKind::kRnn, kPlain, Pass::kClose>,
                                   RunPasses<CellKind::kGru, kPlain, Pass::kOpen, Pass::kClose>,
                                   RunPasses<CellKind::kLstm, kPlain, Pass::kOpen, Pass::kClose>};
  return {.quantize = Quantize,
          .reset = RunPasses<CellKind::kGru, kPlain, Pass::kReset>,
          .update = kUpdates[static_cast<int>(kind)]};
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
  if (!plain) return KernelsFor<false>(cell.kind);
  GateKernels kernels = KernelsFor<true>(cell.kind);
  if (layer.padded_weights != nullptr) {
    kernels.run_small =
        layer.span <= kLanes ? SmallKernel<1>(cell.kind) : SmallKernel<2>(cell.kind);
  }
  return kernels;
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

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

HWY_INLINE Vec NextC(Vec input, Vec forget, Vec candidate, Vec c) {
  return hn::MulAdd(forget, c, input * candidate);
}

HWY_INLINE Vec Updated(Vec update, Vec candidate, Vec h) {
  return hn::MulAdd(Splat(1) - update, candidate, update * h);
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
  // From one gate to the next, in the sums and peepholes.
  int64_t span;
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
    return Read(input_sums + gate * span) + Read(recurrent_sums + gate * span);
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
    c = NextC(input, forget, Clipped<1>(Sum(3)), c);
    const Vec output = Peeping(1, c);
    Commit(c, c_in, c_out);
    Write(output, h_out);
  }

  // z, r = f(sum); n = g(x.W + r * (h.R)), or g(x.W + (r * h).R); h' = z * h + (1 - z) * n.
  HWY_INLINE void Gru(Pass pass) const {
    if (pass == Pass::kReset) return Write(Clipped<0>(Sum(1)) * Read(h_in), scratch);
    if (pass == Pass::kClose) {
      return Commit(Updated(Read(h_out), Clipped<1>(Read(scratch)), Read(h_in)), h_in, h_out);
    }
    const Vec sum = cell.linear_before_reset
                        ? hn::MulAdd(Clipped<0>(Sum(1)), Read(recurrent_sums + 2 * span),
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

// A small cell on its way through some steps. Its gates lie side by side in `kSums` vectors, so an
// LSTM of 20 on 16 lanes has five, not eight. The bits are those that a Unit gives.
template <CellKind kKind, int kSums>
struct SmallCell {
  static constexpr int kGates = Cell{.kind = kKind}.gates();
  static constexpr int kPadded = (kSums + kGates - 1) / kGates * kLanes;
  // The vectors that hold a gate which needs only its own sum.
  static constexpr int kOpened = kKind == CellKind::kGru ? (2 * kSums + 2) / 3 : kSums;

  // With room to read the last gate in whole vectors.
  HWY_ALIGN float gates[(kSums + 1) * kLanes];
  HWY_ALIGN float recurrent_sums[(kSums + 1) * kLanes];
  HWY_ALIGN float c[kPadded];
  const float* weights;
  // Null if there is none.
  const float* bias;
  const float* h_in;
  const float* input_sums;
  float* y;
  int64_t hidden, y_step, sums_step;

  HWY_INLINE void Start(const SmallRun& run, float* arena) {
    const Layer& recurrent = run.layer->recurrent;
    const int64_t way = run.layer->reverse ? -1 : 1;
    weights = recurrent.weights.data.In(arena);
    bias = recurrent.finishes.empty() ? nullptr : recurrent.finishes[0].columns.In(arena);
    h_in = arena + run.rows.h_in.first;
    input_sums = arena + run.rows.input_sums.first;
    y = arena + run.rows.h_out.first;
    hidden = run.layer->span;
    y_step = way * run.rows.h_out.stride;
    sums_step = way * run.rows.input_sums.stride;
    if (kKind != CellKind::kLstm) return;
    RUNNEL_UNROLL
    for (int i = 0; i < kPadded; i += kLanes) Write(Read(arena + run.rows.c_in.first + i), c + i);
  }

  HWY_INLINE Vec Activated(Vec sum, int at) const {
    if (kKind != CellKind::kLstm) return kKind == CellKind::kGru ? Gate(sum) : Tanh(sum);
    const int64_t sigmoids = 3 * hidden - at;
    if (sigmoids >= kLanes) return Gate(sum);
    if (sigmoids <= 0) return Tanh(sum);
    // A sigmoid is tanh(x / 2) / 2 + 1/2, to the bit.
    const Mask is_sigmoid = hn::FirstN(Floats(), sigmoids);
    const Vec half = Splat(0.5F);
    const Vec tanh = Tanh(hn::IfThenElse(is_sigmoid, sum * half, sum));
    return hn::IfThenElse(is_sigmoid, hn::MulAdd(tanh, half, half), tanh);
  }

  HWY_INLINE void Open() {
    Vec totals[kSums];
    RUNNEL_UNROLL
    for (Vec& total : totals) total = Splat(0);
    const float* row = weights;
    for (const float *term = h_in, *end = h_in + hidden; term < end; ++term) {
      RUNNEL_UNROLL
      for (int i = 0; i < kSums; ++i) {
        totals[i] = hn::MulAdd(Splat(*term), Read(row + i * kLanes), totals[i]);
      }
      row += kSums * kLanes;
    }
    RUNNEL_UNROLL
    for (int i = 0; i < kSums; ++i) {
      const int at = i * kLanes;
      const Vec total = bias != nullptr ? totals[i] + Read(bias + at) : totals[i];
      if (kKind == CellKind::kGru) Write(total, recurrent_sums + at);
      if (i < kOpened) Write(Activated(Read(input_sums + at) + total, at), gates + at);
    }
  }

  HWY_INLINE Vec NextH(int at) {
    const float* gate = gates + at;
    if constexpr (kKind == CellKind::kLstm) {
      const Vec next =
          NextC(Read(gate), Read(gate + 2 * hidden), Read(gate + 3 * hidden), Read(c + at));
      Write(next, c + at);
      return Read(gate + hidden) * Tanh(next);
    } else if constexpr (kKind == CellKind::kGru) {
      const int64_t last = 2 * hidden + at;
      const Vec sum =
          hn::MulAdd(Read(gate + hidden), Read(recurrent_sums + last), Read(input_sums + last));
      return Updated(Read(gate), Tanh(sum), Read(h_in + at));
    } else {
      return Read(gate);
    }
  }

  HWY_INLINE void Close() {
    float* out = y;
    RUNNEL_UNROLL
    for (int i = 0; i < kPadded; i += kLanes) Write(NextH(i), out + i);
    h_in = out;
    y = out + y_step;
    input_sums += sums_step;
  }

  HWY_INLINE void Finish(float* last_c) const {
    RUNNEL_UNROLL
    for (int i = 0; i < kPadded; i += kLanes) Write(Read(c + i), last_c + i);
  }
};

// A small cell's time goes to waiting for its own last step, so each pass is done for every cell
// before the next. The longest runs come first.
template <CellKind kKind, int kSums>
void RunSmall(std::span<const SmallRun> runs, float* arena) {
  SmallCell<kKind, kSums> cells[CellGroupStep::kMostLayers];
  for (size_t i = 0; i < runs.size(); ++i) cells[i].Start(runs[i], arena);
  int done = 0;
  for (size_t live = runs.size(); live > 0; --live) {
    for (const int steps = runs[live - 1].steps; done < steps; ++done) {
      for (size_t i = 0; i < live; ++i) cells[i].Open();
      for (size_t i = 0; i < live; ++i) cells[i].Close();
    }
    if (kKind == CellKind::kLstm) cells[live - 1].Finish(arena + runs[live - 1].layer->c.first);
  }
}

template <CellKind kKind,
          int kSums = Cell{.kind = kKind}.gates() * RecurrenceStep::kMostSmallVectors>
decltype(GateKernels::run_small) SmallKernel(int sums) {
  if constexpr (kSums > 1) {
    if (sums < kSums) return SmallKernel<kKind, kSums - 1>(sums);
  }
  return RunSmall<kKind, kSums>;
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
    if (!batch.interleaved) {
      low = hn::MinOfLanes(Floats(), low);
      high = hn::MaxOfLanes(Floats(), high);
    }
    const Vec range = high - low;
    const Vec scale = hn::IfThenElse(hn::Eq(range, Splat(0)), Splat(1), range / Splat(255));
    const Vec lowest = hn::Round(low / scale);
    Write(scale, arena + layer.h_step);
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
  if (!cell.IsPlain() || layer.peepholes.first != 0) return KernelsFor<false>(cell.kind);
  GateKernels kernels = KernelsFor<true>(cell.kind);
  if (layer.is_small) {
    constexpr std::array kByKind = {SmallKernel<CellKind::kRnn>, SmallKernel<CellKind::kGru>,
                                    SmallKernel<CellKind::kLstm>};
    kernels.run_small =
        kByKind[static_cast<int>(cell.kind)](layer.recurrent.weights.padded_width / kLanes);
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

#include "engine/plan/cost.h"

#include <absl/strings/str_cat.h>

#include <array>

namespace runnel {
namespace {

constexpr double kStepStart = 10;
// Reading from L3 instead of L2.
constexpr int64_t kCacheBytes = int64_t{1} << 20;
constexpr double kOutOfCache = 1.25;

class Estimator {
 public:
  Estimator(bool wide, int lanes) : wide_(wide), lanes_(lanes) {}

  double operator()(const CopyStep& step) const {
    double cycles =
        1.5 * std::ssize(step.vectors) + 0.7 * (std::ssize(step.floats) + std::ssize(step.fills));
    cycles += 3.0 * lanes_ * std::ssize(step.transposes);
    for (const CopyStep::Blend& blend : step.blends) cycles += 1 + 2 * blend.count;
    return cycles;
  }
  double operator()(const MapStep& step) const {
    double each = std::ssize(step.operands);
    for (const MapStep::Instruction& instruction : step.code) {
      each += instruction.op >= MapOp::kExp && instruction.op < MapOp::kAdd ? 8 : 1;
    }
    return each * step.vectors + 5.0 * (std::ssize(step.operands) + std::ssize(step.code));
  }
  double operator()(const ReduceStep& step) const {
    return std::ssize(step.operands[0].starts) * (3.0 + std::ssize(step.operands[0].terms));
  }
  double operator()(const ProductStep& step) const {
    return ProductCycles(step.layer, std::ssize(step.starts), wide_ || step.column_stride != 0,
                         lanes_);
  }
  double operator()(const RecurrenceStep& step) const {
    const int64_t vectors = (step.span + lanes_ - 1) / lanes_;
    const double gates = step.batch * (10.0 + 9.0 * step.cell.gates() * vectors);
    return Rows(step.input, int64_t{step.steps} * step.batch) +
           step.steps *
               (Rows(step.recurrent, step.batch) + Rows(step.candidate, step.batch) + gates);
  }
  double operator()(const BlasStep& step) const {
    return static_cast<double>(step.shape.count * step.shape.m * step.shape.k * step.shape.n) /
           lanes_;
  }
  double operator()(const LookupStep& step) const {
    return std::ssize(step.indices) *
           (wide_ ? (5.0 + step.width) * lanes_ : 10.0 + 1.0 * step.width / lanes_);
  }
  double operator()(const Transfer& run) const {
    return 15 + run.count * (wide_ ? 5.0 : 2.0 / lanes_);
  }

 private:
  double Rows(const Layer& layer, int64_t rows) const {
    return ProductCycles(layer, rows, wide_, lanes_);
  }

  bool wide_;
  int lanes_;
};

const char* PrecisionNote(const Layer& layer) {
  constexpr std::array kNotes = {"", " in bf16", " in int8"};
  return kNotes[static_cast<int>(layer.weights.precision)];
}

class Describer {
 public:
  explicit Describer(int unit) : unit_(unit) {}

  StepInfo operator()(const CopyStep& step) const {
    return {"copy", absl::StrCat(step.vectors.size() + step.blends.size(), " vectors, ",
                                 step.transposes.size(), " transposes, ",
                                 step.floats.size() + step.fills.size(), " scalars")};
  }
  StepInfo operator()(const MapStep& step) const {
    StepInfo info{"map", absl::StrCat(step.vectors, " vectors:")};
    for (const MapStep::Instruction& instruction : step.code)
      (info.detail += ' ') += OpName(instruction.op);
    return info;
  }
  StepInfo operator()(const ReduceStep& step) const {
    const Feed& a = step.operands[0];
    StepInfo info{step.operands.size() == 2 ? "dot" : "reduce",
                  absl::StrCat(a.starts.size(), " vectors of ", a.terms.size(), " terms: ")};
    info.detail += OpName(Combiner(step.op));
    return info;
  }
  StepInfo operator()(const ProductStep& step) const {
    constexpr std::array kNames = {" +bias", " +scale", " +leak", " +max",
                                   " +min",  " +add",   " +mul"};
    const Panels& weights = step.layer.weights;
    StepInfo info{"product", absl::StrCat(step.count, "x", weights.depth, "x", weights.width,
                                          PrecisionNote(step.layer))};
    for (const Finish& finish : step.layer.finishes)
      info.detail += kNames[static_cast<int>(finish.kind)];
    if (step.column_stride != 0) info.detail += ", rows in lanes";
    info.multiply_adds = step.count * weights.depth * weights.width;
    return info;
  }
  StepInfo operator()(const RecurrenceStep& step) const {
    constexpr std::array kNames = {"rnn", "gru", "lstm"};
    const int64_t hidden = step.span / unit_;
    const Panels& input = step.input.weights;
    return {.kind = kNames[static_cast<int>(step.cell.kind)],
            .detail = absl::StrCat(step.steps, " steps, ", step.batch, " rows, ", input.depth,
                                   PrecisionNote(step.input), " to ", hidden,
                                   PrecisionNote(step.recurrent), step.reverse ? ", reverse" : ""),
            .multiply_adds = std::ssize(step.x_starts) * (input.depth + hidden) * input.width};
  }
  StepInfo operator()(const BlasStep& step) const {
    const auto [count, m, k, n] = step.shape;
    return {.kind = "blas",
            .detail = absl::StrCat(count, " of ", m, "x", k, "x", n),
            .multiply_adds = count * m * k * n};
  }
  StepInfo operator()(const LookupStep& step) const {
    return {"lookup", absl::StrCat(step.indices.size(), " rows of ", step.width)};
  }

 private:
  int unit_;
};

}  // namespace

StepInfo Describe(const Step& step, bool wide, int lanes) {
  return std::visit(Describer(wide ? lanes : 1), step);
}

double ProductCycles(const Layer& layer, int64_t rows, bool wide, int lanes) {
  const int64_t vectors = wide ? layer.weights.width : (layer.weights.width + lanes - 1) / lanes;
  // With one row or one vector in a tile, every multiply-add needs a load of its own.
  const double each = (wide ? rows : vectors) == 1 ? 0.62 : 0.52;
  // Measured: a narrow row pays this much to find its stream and its tile.
  const double start = wide ? 3 : 10;
  return rows *
         (start + vectors * (each * layer.weights.depth + 1 + 0.5 * std::ssize(layer.finishes)));
}

double EstimateCycles(const Schedule& schedule, int lanes) {
  const Estimator estimate(schedule.wide, lanes);
  double cycles = 0;
  for (const Transfer& run : schedule.loads) cycles += estimate(run);
  for (const Step& step : schedule.steps) cycles += kStepStart + std::visit(estimate, step);
  for (const Transfer& run : schedule.stores) cycles += estimate(run);
  return schedule.arena_floats * int64_t{sizeof(float)} > kCacheBytes ? cycles * kOutOfCache
                                                                      : cycles;
}

bool MostlyWaitsOnItself(const Schedule& schedule, int lanes) {
  double cycles = 0;
  for (const Step& step : schedule.steps) {
    const auto* layer = std::get_if<RecurrenceStep>(&step);
    if (layer != nullptr && layer->steps > 1 && layer->batch <= 2)
      cycles += Estimator(schedule.wide, lanes)(*layer);
  }
  return 3 * cycles > EstimateCycles(schedule, lanes);
}

}  // namespace runnel

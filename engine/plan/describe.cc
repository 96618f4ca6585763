#include "engine/plan/describe.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>

#include "engine/plan/cost.h"

namespace runnel {
namespace {

const char* PrecisionNote(const Layer& layer) {
  constexpr std::array kNotes = {"", " in bf16", " in int8"};
  return kNotes[static_cast<int>(layer.weights.precision)];
}

class Describer {
 public:
  StepInfo operator()(const CopyStep& step) const {
    return {"copy", absl::StrCat(step.vectors.size() + step.blends.size(), " vectors, ",
                                 step.transposes.size(), " transposes, ",
                                 step.floats.size() + step.fills.size(), " scalars")};
  }
  StepInfo operator()(const MapStep& step) const {
    StepInfo info{"map", absl::StrCat(step.vectors, " vectors:")};
    for (const MapStep::Instruction& instruction : step.code) {
      (info.detail += ' ') += OpName(instruction.op);
    }
    return info;
  }
  StepInfo operator()(const ReduceStep& step) const {
    const Feed& a = step.operands[0];
    StepInfo info{step.operands.size() == 2 ? "dot" : "reduce",
                  absl::StrCat(a.starts.size(), " vectors of ", a.terms.size(), " terms: ")};
    info.detail += OpName(Combiner(step.op));
    return info;
  }
  StepInfo operator()(const QuantizeStep& step) const {
    return {"quantize", absl::StrCat(step.count, " rows of ", step.weights.depth)};
  }
  StepInfo operator()(const ProductStep& step) const {
    constexpr std::array kNames = {" +bias", " +scale", " +leak", " +max",
                                   " +min",  " +scale", " +add",  " +mul"};
    const Panels& weights = step.layer.weights;
    StepInfo info{"product", absl::StrCat(step.count, "x", weights.depth, "x", weights.width,
                                          PrecisionNote(step.layer))};
    info.precision = weights.precision;
    for (const Finish& finish : step.layer.finishes) {
      info.detail += kNames[static_cast<int>(finish.kind)];
    }
    if (!weights.is_packed()) info.detail += ", both sides data";
    if (step.column_stride != 0) info.detail += ", rows in lanes";

    return info;
  }
  StepInfo operator()(const RecurrenceStep& step) const {
    constexpr std::array kNames = {"rnn", "gru", "lstm"};
    const int64_t hidden = step.recurrent.weights.depth;
    const Panels& input = step.input.weights;
    return {.kind = kNames[static_cast<int>(step.cell.kind)],
            .detail = absl::StrCat(step.steps, " steps, ", step.batch,
                                   step.rows_in_lanes ? " vectors of rows, " : " rows, ",
                                   input.depth, PrecisionNote(step.input), " to ", hidden,
                                   PrecisionNote(step.recurrent), step.reverse ? ", reverse" : ""),
            .precision = std::max(input.precision, step.recurrent.weights.precision)};
  }
  StepInfo operator()(const CellGroupStep& step) const {
    StepInfo info = (*this)(step.layers[0]);
    for (size_t i = 1; i < step.layers.size(); ++i) {
      const StepInfo next = (*this)(step.layers[i]);
      absl::StrAppend(&info.detail, step.lags[i] > step.lags[i - 1] ? "; then " : "; with ",
                      next.detail);
      info.precision = std::max(info.precision, next.precision);
    }
    return info;
  }
  StepInfo operator()(const WinogradStep& step) const {
    const Panels& weights = step.layers[0].weights;
    return {"product", absl::StrCat(step.layers.size(), " of ", step.tiles.size(), "x",
                                    weights.depth, "x", weights.width, ", Winograd")};
  }
  StepInfo operator()(const LookupStep& step) const {
    return {"lookup",
            absl::StrCat(step.count, " rows of ", step.width, step.in_state ? ", from state" : "")};
  }
  StepInfo operator()(const ScatterStep& step) const {
    return {"scatter", absl::StrCat(step.updates.count, " rows of ", step.updates.width)};
  }
  StepInfo operator()(const TopKStep& step) const {
    return {"top_k", absl::StrCat(step.k, " of ", step.length, " in ", step.rows, " rows")};
  }
  StepInfo operator()(const ExactStep& step) const {
    return {"exact",
            absl::StrCat(step.terms.size() / step.terms_each, " of ",
                         std::string(TypeName(step.type)), ": ", std::string(OpName(step.op)))};
  }
  StepInfo operator()(const WhileStep& step) const {
    const size_t steps = step.body->separate.steps.size();
    if (step.most_trips == 1) return {"branch", absl::StrCat(steps, " steps")};
    return {"loop", absl::StrCat("up to ", step.most_trips, " trips of ", steps, " steps")};
  }
};

}  // namespace

StepInfo Describe(const Step& step, int unit) {
  StepInfo info = std::visit(Describer(), step);
  info.multiply_adds = MultiplyAdds(step, unit);
  return info;
}

}  // namespace runnel

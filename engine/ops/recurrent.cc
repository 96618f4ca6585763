#include "engine/ops/recurrent.h"

#include <array>

#include "engine/algebra/recurrence.h"
#include "engine/ops/activations.h"
#include "engine/ops/families.h"

namespace runnel {
namespace {

enum InputIndex { kX, kW, kR, kBias, kLengths, kInitialH, kInitialC, kPeepholes };

// One for each direction.
std::vector<Cell> ReadCells(const Op& op, Cell cell, size_t directions) {
  cell.clip = op.Float("clip", cell.clip);
  if (!(cell.clip > 0)) Refuse("clip is ", cell.clip, "; expected a positive number");
  cell.linear_before_reset = op.Flag("linear_before_reset");
  cell.input_forget = op.Flag("input_forget");
  if (cell.kind == CellKind::kRnn) cell.activations[0] = {ActivationKind::kTanh};
  std::vector<Cell> cells(directions, cell);

  const auto names = op.Get("activations", std::optional(std::vector<std::string>()));
  if (names.empty()) return cells;
  const size_t each = cell.kind == CellKind::kLstm ? 3 : cell.kind == CellKind::kGru ? 2 : 1;
  // RNN's default has two names whatever the direction, and some exporters write it out.
  if (names.size() != each * directions && !(each == 1 && names.size() == 2)) {
    Refuse("it names ", names.size(), " activations; expected ", each * directions);
  }
  const auto all_alphas = op.Floats("activation_alpha");
  const auto all_betas = op.Floats("activation_beta");
  std::span<const float> alphas = all_alphas;
  std::span<const float> betas = all_betas;
  for (size_t i = 0; i < each * directions; ++i) {
    cells[i / each].activations[i % each] = ReadActivation(names[i], alphas, betas);
  }
  return cells;
}

void CheckHiddenSize(const Op& op, const Cell& cell, const Expr& r) {
  if (cell.kind == CellKind::kLstm && r.dim(1) > cell.gates() * r.dim(2)) {
    Refuse("R has shape ", ShapeText(r.shape()),
           ", as when PyTorch exports an LSTM with proj_size ",
           "and loses the projection; write that layer out step by step");
  }
  if (const int64_t hidden = op.Int("hidden_size", r.dim(2)); hidden != r.dim(2)) {
    Refuse("hidden_size is ", hidden, ", but R has shape ", ShapeText(r.shape()));
  }
}

Outputs Layer(const Op& op, CellKind kind) {
  return RecurrentLayer(op, {.kind = kind}, op.Input(kX, 3), op.Input(kW, 3), op.Input(kR, 3));
}

}  // namespace

Outputs RecurrentLayer(const Op& op, Cell cell, const Expr& x, const Expr& w, const Expr& r,
                       const std::optional<Expr>& x_step) {
  const auto direction = op.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == "bidirectional" ? 2 : 1;
  const bool batch_first = CheckRange("layout", op.Int("layout", 0), 0, 1) == 1;
  const int state_axis = batch_first ? 1 : 0;
  CheckHiddenSize(op, cell, r);
  const std::vector<Cell> cells = ReadCells(op, cell, directions);

  std::array<std::vector<Expr>, 3> results;
  for (int d = 0; d < directions; ++d) {
    const auto part = [&](const Expr& all, int axis = 0) {
      if (all.dim(axis) != directions) {
        Refuse("an input of shape ", ShapeText(all.shape()), " does not hold ", directions,
               " direction(s) on axis ", axis);
      }
      return all.At(axis, d);
    };
    const auto optional = [&](int index, int axis = 0) -> std::optional<Value> {
      return op.Has(index) ? std::optional(part(op.Input(index), axis)) : std::nullopt;
    };
    const LayerInputs inputs{.x = x.MoveAxis(state_axis, 0),
                             .w = part(w),
                             .r = part(r),
                             .bias = optional(kBias),
                             .peepholes = optional(kPeepholes),
                             .h = optional(kInitialH, state_axis),
                             .c = optional(kInitialC, state_axis),
                             .lengths = op.OptionalInput(kLengths),
                             .x_step = x_step};
    const auto [y, h, c] = Recur(op.builder(), cells[d], d == 1 || direction == "reverse", inputs);
    results[0].push_back(op.Wrap(y));
    results[1].push_back(op.Wrap(h));
    results[2].push_back(op.Wrap(c));
  }
  const Expr y = Stack(results[0], 1);
  Outputs outputs{batch_first ? y.MoveAxis(2, 0) : y, Stack(results[1], state_axis)};
  if (cell.kind == CellKind::kLstm) outputs.items.emplace_back(Stack(results[2], state_axis));
  return outputs;
}

Outputs LowerRnn(const Op& op) { return Layer(op, CellKind::kRnn); }
Outputs LowerGru(const Op& op) { return Layer(op, CellKind::kGru); }
Outputs LowerLstm(const Op& op) { return Layer(op, CellKind::kLstm); }

}  // namespace runnel

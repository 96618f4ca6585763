// Plans products and recurrent layers.
#include <algorithm>

#include "engine/plan/copies.h"
#include "engine/program/movement.h"

namespace runnel {
namespace {

// Rows of input sums that a recurrent layer computes ahead. Narrow rows must be many, to share the
// cost of reading the weights; wide rows are large, and must stay in L1.
constexpr int64_t kNarrowRowsAhead = 48;
constexpr int64_t kWideRowsAhead = 3;

// A layer for up to `rows` contiguous rows at a time.
Layer LayerOf(Planner& planner, const Matrix& weights, Precision precision, int64_t rows) {
  Layer layer{.weights = Panels(weights.rows, weights.columns, precision)};
  layer.weights.data.constants = planner.Hold(planner.packer().Pack(weights, layer.weights));
  layer.terms = planner.Floats(Offsets({layer.weights.words}, {1}));
  if (precision != Precision::kFloat32)
    layer.packed_rows = planner.ScratchRows(rows, layer.weights.rows);
  return layer;
}

// Points `layer` at the rows of `grid`, and returns where each starts.
std::vector<int32_t> Connect(Planner& planner, Layer& layer, const Grid& grid) {
  const int64_t count = std::ssize(grid.rows);
  if (layer.weights.precision == Precision::kFloat32) {
    Operand operand = AsOperand(planner, grid);
    layer.terms = planner.Floats(std::move(operand.terms));
    return planner.Floats(std::move(operand.starts));
  }
  const Rows rows = AsRows(planner, grid.Elements(), layer.weights.depth);
  std::vector<int32_t> starts(count);
  for (int64_t row = 0; row < count; ++row) starts[row] = rows[row];
  return starts;
}

Finish FinishOf(Planner& planner, const Product::Epilogue& epilogue) {
  using Kind = Finish::Kind;
  if (epilogue.columns.empty())
    return {epilogue.op == MapOp::kAdd ? Kind::kAddRows : Kind::kMulRows};
  const Address columns = {planner.Hold(planner.packer().Table(epilogue.columns))};
  switch (epilogue.op) {
    case MapOp::kAdd:
      return {Kind::kAdd, columns};
    case MapOp::kMul:
      return {Kind::kMul, columns};
    case MapOp::kMax:
      return {Kind::kMax, columns};
    case MapOp::kMin:
      return {Kind::kMin, columns};
    default:
      return {Kind::kLeak, columns};
  }
}

// Rows [first, first + width) of a cell's `weights` [gates * hidden, depth], with their `bias`.
Layer CellLayer(Planner& planner, const Slots& weights, const Slots& bias, int64_t first,
                int64_t width, int64_t rows) {
  const int64_t depth = weights.size() / bias.size();
  Layer layer;
  if (SharedFloats values = planner.program().Literals(weights)) {
    const Matrix matrix{std::move(values), depth, width, 1, depth, first * depth};
    layer = LayerOf(planner, matrix, planner.packer().PrecisionFor(matrix), rows);
  } else {
    // Weights that come with the chunk are packed by a copy, for each stream.
    layer = {Panels(depth, width, Precision::kFloat32), Offsets({depth}, {1})};
    const Places places = planner.arena().PlacesOf(weights);
    Places from(layer.weights.floats(), kAnyPlace);
    ForEachInPanels(layer.weights, depth, [&](int64_t index, int64_t row, int64_t column) {
      from[index] = places[(first + column) * depth + row];
    });
    layer.weights.data.offset = Copy(planner, from);
  }
  if (bias.high() != kZeroSlot) {
    std::vector<Slot> part(width);
    for (int64_t i = 0; i < width; ++i) part[i] = bias[first + i];
    layer.finishes.push_back({Finish::Kind::kAdd, AsRun(planner, Slots(std::move(part)))});
  }
  return layer;
}

// Each of `slots`, `count` times over.
Slots RepeatEach(const Slots& slots, int64_t count) {
  std::vector<Slot> list;
  for (int64_t i = 0; i < slots.size(); ++i) list.insert(list.end(), count, slots[i]);
  return Slots(std::move(list));
}

}  // namespace

void PlanOperation(Planner& planner, const Product& product, const std::vector<Slots>& outputs) {
  const int64_t width = product.weights.columns;
  const Precision precision = planner.packer().PrecisionFor(product.weights);
  ProductStep step{LayerOf(planner, product.weights, precision, std::ssize(product.a.rows))};
  step.starts = Connect(planner, step.layer, product.a);
  for (const Product::Epilogue& epilogue : product.epilogues) {
    step.layer.finishes.push_back(FinishOf(planner, epilogue));
  }
  if (!product.other.empty()) step.other = AsRows(planner, product.other, width);
  step.out = planner.OutputRows(outputs[0], width);
  planner.Add(std::move(step));
}

void PlanOperation(Planner& planner, const DataProduct& product,
                   const std::vector<Slots>& outputs) {
  const Address a = AsRun(planner, product.a);
  const Address b = AsRun(planner, product.b);
  planner.Add(BlasStep{{product.count, product.m, product.k, product.n},
                       a,
                       b,
                       planner.OutputRows(outputs[0], outputs[0].size()).first});
}

void PlanOperation(Planner& planner, const Recurrence& layer, const std::vector<Slots>& outputs) {
  const int64_t hidden = layer.hidden;
  const int64_t sums = layer.cell.gates() * hidden;
  const int64_t rows = layer.steps * layer.batch;
  const bool waits_for_reset = layer.cell.kind == CellKind::kGru && !layer.cell.linear_before_reset;
  RecurrenceStep step{.cell = layer.cell,
                      .reverse = layer.reverse,
                      .steps = static_cast<int32_t>(layer.steps),
                      .batch = static_cast<int32_t>(layer.batch),
                      .span = planner.Floats(hidden)};
  const int64_t rows_ahead = planner.wide() ? kWideRowsAhead : kNarrowRowsAhead;
  step.steps_ahead =
      static_cast<int32_t>(std::clamp<int64_t>(rows_ahead / layer.batch, 1, layer.steps));
  step.input = CellLayer(planner, layer.w, layer.w_bias, 0, sums, step.steps_ahead * layer.batch);
  step.x_starts = Connect(planner, step.input,
                          {layer.x,
                           {layer.steps, layer.batch, layer.width},
                           Offsets({rows}, {layer.width}),
                           Offsets({layer.width}, {1})});
  step.recurrent = CellLayer(planner, layer.r, layer.r_bias, 0, waits_for_reset ? 2 * hidden : sums,
                             layer.batch);
  if (waits_for_reset)
    step.candidate = CellLayer(planner, layer.r, layer.r_bias, 2 * hidden, hidden, layer.batch);

  step.first_h = AsRows(planner, layer.h, hidden);
  if (!layer.peepholes.empty()) step.peepholes = AsRows(planner, layer.peepholes, 3 * hidden);
  if (!layer.lengths.empty())
    step.lengths = AsRows(planner, RepeatEach(layer.lengths, hidden), hidden);
  step.y = planner.OutputRows(outputs[0], hidden);
  // The gates read a c whatever the kind of cell.
  step.first_c = layer.c.empty() ? step.first_h : AsRows(planner, layer.c, hidden);
  step.c = layer.c.empty() ? step.first_h : planner.OutputRows(outputs[1], hidden);

  step.input_sums = planner.ScratchRows(step.steps_ahead * layer.batch, sums);
  // The last gate's own product writes whole vectors from wherever that gate starts.
  step.recurrent_sums = planner.ScratchRows(layer.batch, sums - hidden + planner.Padded(hidden));
  step.scratch_h = planner.ScratchRows(layer.batch, hidden);
  planner.Add(std::move(step));
}

}  // namespace runnel

// Plans recurrent layers.
#include <algorithm>

#include "engine/algebra/movement.h"
#include "engine/plan/copies.h"
#include "engine/plan/cost.h"
#include "engine/plan/layers.h"

namespace runnel {
namespace {

// Rows of input sums that are computed ahead. Separate rows must be many, to share the cost of
// reading the weights; interleaved rows are large, and must stay in L1.
constexpr int64_t kSeparateRowsAhead = 48;
constexpr int64_t kInterleavedRowsAhead = 3;

// For up to `rows` rows at a time. See Layer for `row_step`.
Layer LayerOf(Planner& planner, const CellProduct& product, int64_t rows,
              std::optional<Address> row_step = {}) {
  const auto& [weights, bias, first, width, takes_bytes] = product;
  Layer layer;
  if (const std::optional<Matrix> matrix = product.ConstantWeights()) {
    layer = LayerOf(planner, *matrix, rows, row_step);
  } else {
    // Weights that come with the chunk are each stream's own.
    const auto& own = std::get<Slots>(weights);
    const int64_t depth = own.size() / bias.size();
    std::vector<Slot> by_term;
    for (const int32_t at : Offsets({depth, width}, {1, depth}))
      by_term.push_back(own[first * depth + at]);
    layer = {Panels::InArena(depth, width, AsRows(planner, Slots(std::move(by_term)), width)),
             Offsets({depth}, {1})};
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

// Whether rows that are narrower than their vectors are clearly faster with a vector holding rows.
bool SuitsRowsInLanes(const Planner& planner, const Recurrence& layer, const RecurrenceStep& step) {
  const int lanes = planner.span();
  const auto is_plain = [](const Layer& part) {
    return part.weights.precision == Precision::kFloat32;
  };
  if (lanes == 1 || 2 * layer.batch < lanes || !step.SharesWeights() || !layer.lengths.empty() ||
      !layer.peepholes.empty() || layer.cell.quantize_hidden || !is_plain(step.input) ||
      !is_plain(step.recurrent)) {
    return false;
  }
  RecurrenceStep turned = step;
  turned.rows_in_lanes = true;
  turned.batch = planner.Padded(layer.batch) / lanes;
  turned.span *= lanes;
  const int64_t squares =
      layer.steps * (planner.Padded(layer.width) + planner.Padded(layer.hidden)) +
      planner.Padded(layer.hidden) * (layer.c.empty() ? 1 : 3);
  const double transposing = 3.0 * static_cast<double>(squares * turned.batch);
  return 1.1 * (RecurrenceCycles(turned, false, lanes) + transposing) <
         RecurrenceCycles(step, false, lanes);
}

// Where each element of [steps,batch,width] lies in [steps,vectors of rows,width,lanes].
std::vector<int32_t> OffsetsInLanes(const Planner& planner, int64_t size, int64_t batch,
                                    int64_t width) {
  const int lanes = planner.span();
  std::vector<int32_t> offsets;
  offsets.reserve(size);
  for (int64_t row = 0; row < size / width; ++row) {
    const int64_t padded = row / batch * planner.Padded(batch) + row % batch;
    const int64_t first = (padded - padded % lanes) * width + padded % lanes;
    for (int64_t k = 0; k < width; ++k) offsets.push_back(static_cast<int32_t>(first + k * lanes));
  }
  return offsets;
}

void PlanRowsInLanes(Planner& planner, const Recurrence& layer, const std::vector<Slots>& outputs,
                     RecurrenceStep step) {
  const int lanes = planner.span();
  const auto room_for = [&](const Slots& slots) {
    return slots.size() / layer.batch * planner.Padded(layer.batch);
  };
  const auto read = [&](const Slots& slots, int64_t width) {
    const std::vector<int32_t> offsets = OffsetsInLanes(planner, slots.size(), layer.batch, width);
    const Places places = planner.arena().PlacesOf(slots);
    Places from(room_for(slots), kAnyPlace);
    bool in_place = places[0] > kZeroPlace;
    for (size_t i = 0; i < places.size(); ++i) {
      from[offsets[i]] = places[i];
      in_place &= places[i] == places[0] + offsets[i];
    }
    return Rows{in_place ? places[0] : Copy(planner, from), static_cast<int32_t>(width * lanes)};
  };
  const auto write = [&](const Slots& slots) {
    const Region region = planner.arena().Allocate(room_for(slots));
    planner.arena().Assign(slots, region,
                           OffsetsInLanes(planner, slots.size(), layer.batch, layer.hidden));
    return Rows{region.first, step.span};
  };
  step.rows_in_lanes = true;
  step.batch = planner.Padded(layer.batch) / lanes;
  step.span *= lanes;
  step.steps_ahead =
      std::clamp(static_cast<int>(kInterleavedRowsAhead) / step.batch, 1, step.steps);
  for (Layer* part : {&step.input, &step.recurrent, &step.candidate}) {
    for (int32_t& term : part->terms) term *= lanes;
  }
  const Rows x = read(layer.x, layer.width);
  for (int row = 0; row < step.steps * step.batch; ++row) step.x_starts.push_back(x[row]);
  step.first_h = read(layer.h, layer.hidden);
  step.first_c = layer.c.empty() ? step.first_h : read(layer.c, layer.hidden);
  step.y = write(outputs[0]);
  step.c = layer.c.empty() ? step.first_h : write(outputs[1]);
  const int64_t sums = int64_t{layer.cell.gates()} * step.span;
  step.input_sums = planner.ScratchRows(int64_t{step.steps_ahead} * step.batch, sums);
  step.recurrent_sums = planner.ScratchRows(step.batch, sums);
  step.scratch_h = planner.ScratchRows(step.batch, step.span);
  planner.Add(std::move(step));
}

}  // namespace

void PlanOperation(Planner& planner, const Recurrence& layer, const std::vector<Slots>& outputs) {
  const int64_t hidden = layer.hidden;
  const int64_t sums = layer.cell.gates() * hidden;
  const std::vector<CellProduct> products = ProductsOf(layer);
  RecurrenceStep step{.cell = layer.cell,
                      .reverse = layer.reverse,
                      .steps = static_cast<int32_t>(layer.steps),
                      .batch = static_cast<int32_t>(layer.batch),
                      .span = planner.Floats(hidden)};
  const int64_t rows_ahead = planner.interleaved() ? kInterleavedRowsAhead : kSeparateRowsAhead;
  step.steps_ahead =
      static_cast<int32_t>(std::clamp<int64_t>(rows_ahead / layer.batch, 1, layer.steps));
  std::optional<Address> x_step;
  std::optional<Address> h_step;
  if (!layer.x_step.empty()) x_step = AsRun(planner, layer.x_step);
  if (layer.cell.quantize_hidden) {
    step.h_step = planner.ScratchRows(1, 1).first;
    h_step = {nullptr, step.h_step};
  }
  step.input = LayerOf(planner, products[0], step.steps_ahead * layer.batch, x_step);
  step.recurrent = LayerOf(planner, products[1], layer.batch, h_step);
  if (products.size() > 2) {
    step.candidate = LayerOf(planner, products[2], layer.batch);
  }
  if (SuitsRowsInLanes(planner, layer, step)) {
    return PlanRowsInLanes(planner, layer, outputs, std::move(step));
  }
  step.x_starts = Connect(planner, step.input,
                          {layer.x,
                           {layer.steps, layer.batch, layer.width},
                           Offsets({layer.steps * layer.batch}, {layer.width}),
                           Offsets({layer.width}, {1})});
  planner.NoteCellInput();

  step.first_h = AsRows(planner, layer.h, hidden);
  if (!layer.peepholes.empty()) step.peepholes = AsRows(planner, layer.peepholes, 3 * hidden);
  if (!layer.lengths.empty()) {
    step.lengths = AsRows(planner, RepeatEach(layer.lengths, hidden), hidden);
  }
  step.y = planner.OutputRows(outputs[0], hidden);
  // The gates read a c whatever the kind of cell.
  step.first_c = layer.c.empty() ? step.first_h : AsRows(planner, layer.c, hidden);
  step.c = layer.c.empty() ? step.first_h : planner.OutputRows(outputs[1], hidden);

  step.input_sums = planner.ScratchRows(step.steps_ahead * layer.batch, sums);
  // The last gate's own product writes whole vectors from wherever that gate starts.
  step.recurrent_sums = planner.ScratchRows(layer.batch, sums - hidden + planner.Padded(hidden));
  step.scratch_h = planner.ScratchRows(layer.batch, hidden);
  if (planner.interleaved() || !IsSmallCell(planner.program(), layer)) {
    return planner.Add(std::move(step));
  }
  step.is_small = true;
  planner.AddSmallCell(std::move(step));
}

}  // namespace runnel

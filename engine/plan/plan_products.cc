// Plans products.
#include <algorithm>

#include "engine/algebra/movement.h"
#include "engine/plan/cost.h"
#include "engine/plan/lanes.h"
#include "engine/plan/layers.h"
#include "engine/plan/plan_quantizers.h"

namespace runnel {
namespace {

constexpr double kCyclesToTranspose = 0.3;  // for each element

Finish FinishOf(Planner& planner, const Product::Epilogue& epilogue) {
  using Kind = Finish::Kind;
  if (epilogue.takes_scale) return {Kind::kScale};
  if (epilogue.columns.empty()) {
    return {epilogue.op == MapOp::kAdd ? Kind::kAddRows : Kind::kMulRows};
  }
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

// How many elements are read by a window that slides within each of `channels` of `output`, after
// at most `maps` element-wise steps. Zero if there is none.
int64_t WindowReads(const Planner& planner, const Slots& output, int64_t channels, int maps = 2) {
  const Program& program = planner.program();
  for (const int reader : planner.flow().readers[program.BlockOf(output.low())]) {
    if (reader == std::ssize(program.operations)) break;
    const Operation& operation = program.operations[reader];
    if (const auto* reduce = std::get_if<Reduce>(&operation.primitive)) {
      const Grid& a = reduce->a;
      if (a.shape.size() > 2 && a.shape[1] == channels && a.columns.back() < Strides(a.shape)[1]) {
        return std::ssize(a.rows) * std::ssize(a.columns);
      }
    } else if (maps > 0 && std::holds_alternative<Map>(operation.primitive)) {
      return WindowReads(planner, operation.outputs.back(), channels, maps - 1);
    }
  }
  return 0;
}

// What later steps lose if a vector of `output` holds rows.
double CyclesLostLater(const Planner& planner, const Slots& output, int64_t width) {
  const auto size = static_cast<double>(output.size());
  const auto reads = static_cast<double>(WindowReads(planner, output, width));
  // As often as not, a later step wants the output the other way round.
  if (reads == 0) return kCyclesToTranspose * size / 2;
  // A window that slides along the lanes needs a copy, and its loads straddle cache lines.
  constexpr double kStraddlingLoad = 1.3;
  constexpr double kAlignedLoad = 0.6;
  const double each =
      kStraddlingLoad - kAlignedLoad * planner.Padded(width) / static_cast<double>(width);
  return kCyclesToTranspose * size + each * reads / planner.span();
}

// Plans `step` with a vector holding rows of one stream, if that is clearly faster. Each row must
// be one step along an axis from the row before it.
bool PlanRowsInLanes(Planner& planner, const Product& product, const Slots& output,
                     ProductStep& step) {
  const Grid& a = product.a;
  const int span = planner.span();
  if (span == 1 || step.count < span || step.layer.weights.precision != Precision::kFloat32) {
    return false;
  }
  const std::vector<int64_t> strides = Strides(a.shape);
  const auto axis = std::ranges::find(strides, a.rows[1] - a.rows[0]);
  if (axis == strides.end()) return false;
  Dealing dealing{IndexList::Range(0, step.count), Begins(a.rows, a.rows[1] - a.rows[0], span)};
  const int64_t width = product.weights.columns;
  const double budget = ProductCycles(step.layer, step.count, false, span) -
                        ProductCycles(step.layer, dealing.vectors(), true, span) -
                        CyclesLostLater(planner, output, width);
  if (budget < 0) return false;
  const IndexList places = planner.arena().Locate(a.source);
  std::optional<Operand> rows = InPlace(a, places);
  if (!rows || Begins(rows->starts, 1, span).size() > dealing.begins.size()) {
    if (budget < kCyclesToTranspose * static_cast<double>(a.source.size() + product.other.size())) {
      return false;
    }
    rows = CopyOperand(planner, a, places, static_cast<int>(axis - strides.begin()));
  }
  dealing.begins = Begins(rows->starts, 1, span);

  step.layer.terms = std::move(rows->terms);
  step.column_stride = dealing.vectors() * span;
  for (int32_t i = 0; i < dealing.vectors(); ++i) {
    step.starts.push_back(rows->starts[dealing.begins[i]]);
  }
  const IndexList offsets = dealing.OutputOffsets(span).Spread(width, step.column_stride);
  const Region region = planner.arena().Allocate(width * step.column_stride);
  planner.arena().Assign(output, region, offsets);
  step.out = {region.first, span};
  if (!product.other.empty()) {
    // In the order of their new places, which is most often that of their old ones too.
    const IndexList order = offsets.SortingOrder();
    const Places other = planner.arena().Locate(product.other).At(order).ToVector();
    const Places to = offsets.At(order).ToVector();
    Places from(region.size, kAnyPlace);
    for (size_t i = 0; i < other.size(); ++i) from[to[i]] = other[i];
    step.other = {Copy(planner, from), span};
  }
  return true;
}

}  // namespace

void PlanOperation(Planner& planner, const Product& product, const std::vector<Slots>& outputs) {
  if (product.winograd) return PlanWinograd(planner, product, outputs[0]);
  const int64_t count = std::ssize(product.a.rows);
  std::optional<Address> row_step;
  if (product.takes_bytes) row_step = {planner.Hold(planner.packer().Table(std::array{1.0F}))};
  const bool comes_packed = HasPackedRows(planner, product);
  ProductStep step{LayerOf(planner, product.weights, comes_packed ? 0 : count, row_step), count};
  for (const Product::Epilogue& epilogue : product.epilogues) {
    step.layer.finishes.push_back(FinishOf(planner, epilogue));
  }
  if (!PlanRowsInLanes(planner, product, outputs[0], step)) {
    step.starts =
        comes_packed
            ? planner.Floats(planner.arena().Locate(product.a.source).At(product.a.rows).ToVector())
            : Connect(planner, step.layer, product.a);
    if (!product.other.empty()) {
      step.other = AsRows(planner, product.other, product.weights.columns);
    }
    step.out = planner.OutputRows(outputs[0], product.weights.columns);
  }
  if (!product.scale.empty()) {
    const int64_t lanes = step.column_stride != 0 ? planner.span() : 1;
    step.scale = AsRows(planner, Slots::Repeat(product.scale[0], lanes), lanes).first;
  }
  planner.Add(std::move(step));
}

}  // namespace runnel

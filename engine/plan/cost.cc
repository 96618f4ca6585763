#include "engine/plan/cost.h"

#include <algorithm>

#include "engine/overloaded.h"

namespace runnel {
namespace {

constexpr double kStepStart = 10;
// Reading from L3 instead of L2.
constexpr int64_t kCacheBytes = int64_t{1} << 20;
constexpr double kOutOfCache = 1.25;
// Any trip takes as long as these would.
constexpr int64_t kLeastMultiplyAddsInATrip = 2000;
// Keeps sums over nested loops from overflowing.
constexpr int64_t kMostMultiplyAdds = int64_t{1} << 40;

class Estimator {
 public:
  Estimator(bool interleaved, int lanes) : interleaved_(interleaved), lanes_(lanes) {}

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
  double operator()(const QuantizeStep& step) const {
    return step.count * (15 + 4.0 * step.weights.depth / (interleaved_ ? 1 : lanes_));
  }
  double operator()(const ProductStep& step) const {
    return ProductCycles(step.layer, std::ssize(step.starts),
                         interleaved_ || step.column_stride != 0, lanes_);
  }
  double operator()(const RecurrenceStep& step) const {
    return RecurrenceCycles(step, interleaved_, lanes_);
  }
  double operator()(const CellGroupStep& step) const {
    double cycles = 0;
    for (const RecurrenceStep& layer : step.layers) cycles += (*this)(layer);
    return cycles;
  }
  double operator()(const WinogradStep& step) const {
    const double each = ProductCycles(step.layers[0], std::ssize(step.tiles), false, lanes_);
    return 1.2 * std::ssize(step.layers) * each;
  }
  double operator()(const LookupStep& step) const { return MoveRows(step.count, step.width); }
  double operator()(const ScatterStep& step) const {
    const RowUpdates& updates = step.updates;
    const bool is_copied = step.table.constants != nullptr || step.table.offset != step.out;
    return MoveRows(updates.count, updates.width) +
           (is_copied ? MoveRows(1, int64_t{updates.rows} * updates.width) : 0);
  }
  double operator()(const TopKStep& step) const {
    return step.rows * (interleaved_ ? (4.0 * step.length + 100.0 * step.k) * lanes_
                                     : step.length + 100.0 * step.k);
  }
  double operator()(const ExactStep& step) const {
    return 12.0 * std::ssize(step.terms) * (interleaved_ ? lanes_ : 1);
  }
  double operator()(const WhileStep& step) const {
    return EstimateCycles(step.body->separate, lanes_);
  }
  double operator()(const Transfer& run) const {
    return 10 + run.rows * (5 + run.count * (interleaved_ ? 5.0 : 2.0 / lanes_));
  }

 private:
  double MoveRows(int64_t count, int64_t width) const {
    return count * (interleaved_ ? (5.0 + width) * lanes_ : 10.0 + 1.0 * width / lanes_);
  }

  bool interleaved_;
  int lanes_;
};

}  // namespace

int64_t MultiplyAdds(const Step& step, int unit) {
  const auto of_layer = [&](const RecurrenceStep& layer) {
    const Panels& input = layer.input.weights;
    const int lanes = layer.rows_in_lanes ? VectorLanes() : 1;
    return std::ssize(layer.x_starts) * lanes * (input.depth + layer.span / unit / lanes) *
           input.width;
  };
  const Overloaded count{
      [](const ProductStep& product) {
        return product.count * product.layer.weights.depth * product.layer.weights.width;
      },
      [](const WinogradStep& image) {
        const Panels& weights = image.layers[0].weights;
        return std::ssize(image.tiles) * std::ssize(image.layers) * weights.depth * weights.width;
      },
      of_layer,
      [&](const CellGroupStep& group) {
        int64_t sum = 0;
        for (const RecurrenceStep& layer : group.layers) sum += of_layer(layer);
        return sum;
      },
      [](const WhileStep& loop) {
        // The most that it can take, so that a scheduler keeps a runaway loop from the others.
        const int64_t each = std::max(loop.body->multiply_adds, kLeastMultiplyAddsInATrip);
        return std::min(each, kMostMultiplyAdds / loop.most_trips) * loop.most_trips;
      },
      [](const auto&) { return int64_t{0}; }};
  return std::visit(count, step);
}

double ProductCycles(const Layer& layer, int64_t rows, bool interleaved, int lanes) {
  const int64_t vectors =
      interleaved ? layer.weights.width : (layer.weights.width + lanes - 1) / lanes;
  // With one row or one vector in a tile, every multiply-add needs a load of its own.
  const double each = (interleaved ? rows : vectors) == 1 ? 0.62 : 0.52;
  // Measured: a separate row pays this much to find its stream and its tile.
  double start = interleaved ? 3 : 10;
  if (layer.weights.precision == Precision::kInt8) {
    const double depth = layer.weights.depth;
    start += 3.0 * vectors;
    if (layer.packed_rows.first != 0)
      start += interleaved ? 15 + 2 * depth : 50 + 2 * depth / lanes;
  }
  return rows *
         (start + vectors * (each * layer.weights.words + 1 + 0.5 * std::ssize(layer.finishes)));
}

double RecurrenceCycles(const RecurrenceStep& step, bool interleaved, int lanes) {
  const auto product = [&](const Layer& layer) {
    return layer.weights.depth == 0
               ? 0
               : ProductCycles(layer, step.batch, interleaved || step.rows_in_lanes, lanes);
  };
  const int64_t vectors = (step.span + lanes - 1) / lanes;
  const double gates = step.batch * (20.0 + 9.0 * step.cell.gates() * vectors);
  return step.steps *
         (product(step.input) + product(step.recurrent) + product(step.candidate) + gates);
}

double EstimateCycles(const Layout& layout, int lanes) {
  const Estimator estimate(layout.interleaved, lanes);
  double cycles = 0;
  for (const Transfer& run : layout.loads) cycles += estimate(run);
  for (const Step& step : layout.steps) cycles += kStepStart + std::visit(estimate, step);
  for (const Transfer& run : layout.stores) cycles += estimate(run);
  return layout.arena_floats * int64_t{sizeof(float)} > kCacheBytes ? cycles * kOutOfCache : cycles;
}

bool MostlyWaitsOnItself(const Layout& layout, int lanes) {
  double cycles = 0;
  for (const Step& step : layout.steps) {
    const auto* layer = std::get_if<RecurrenceStep>(&step);
    if (std::holds_alternative<CellGroupStep>(step) ||
        (layer != nullptr && layer->steps > 1 && layer->batch <= 2 && !layer->rows_in_lanes)) {
      cycles += std::visit(Estimator(layout.interleaved, lanes), step);
    }
  }
  return 3 * cycles > EstimateCycles(layout, lanes);
}

}  // namespace runnel

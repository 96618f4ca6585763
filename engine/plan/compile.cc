#include "engine/plan/compile.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "engine/kernels/recurrence.h"
#include "engine/kernels/tiles.h"
#include "engine/overloaded.h"
#include "engine/passes/dataflow.h"
#include "engine/passes/exact_values.h"
#include "engine/passes/missing_values.h"
#include "engine/passes/optimise.h"
#include "engine/plan/cost.h"
#include "engine/plan/transfers.h"

namespace runnel {
namespace {

// The arenas of a separate batch may take this much, or as much as the weights that they share.
constexpr int64_t kBatchBytes = 256 << 10;
// Past this, a batch would be read from memory, and is not tried.
constexpr int64_t kLargestBatchBytes = 8 << 20;
// Weights that stay in L2 beside the arenas.
constexpr int64_t kMostCachedWeightBytes = 640 << 10;
// Up to about twice its size, L2 still keeps a part of them.
constexpr int64_t kLeastFarWeightBytes = 1800 << 10;
constexpr int64_t kMostInterleavedDataProduct = 64 << 10;

// A small cell is left to its group, and has few weights to share.
bool OpensWithLargeCell(const Program& program, const StateOrder& order) {
  return order.opens_with_cell &&
         !IsSmallCell(program, std::get<Recurrence>(program.operations[order.first].primitive));
}

SerialSteps PlanUpToNextState(Planner& planner, const StateTraffic& traffic,
                              const StateOrder& order) {
  const std::vector<Step>& steps = planner.layout().steps;
  planner.PlanOperations(order.first);
  SerialSteps serial = {.first = steps.size()};
  if (OpensWithLargeCell(planner.program(), order)) {
    planner.PlanOperations(order.first + 1);
    if (CanSumInputsFirst(std::get<RecurrenceStep>(steps.back()))) {
      serial = {.first = planner.steps_to_cell_input(), .cell = steps.size() - 1};
    }
  }
  planner.PlanOperations(order.end);
  traffic.PlanStateStores(planner);
  serial.end = steps.size();
  return serial;
}

Layout MakeLayout(Planner planner, const StateTraffic& traffic, const StateOrder& order) {
  traffic.PlanLoads(planner);
  planner.layout().serial = PlanUpToNextState(planner, traffic, order);
  planner.PlanOperations(static_cast<int>(planner.program().operations.size()));
  traffic.PlanOutputStores(planner);
  // Room to read a vector from any place. An odd number of cache lines spreads the streams' copies
  // of one value over the cache's sets.
  const int64_t lines = planner.Floats(planner.arena().high_water()) / kMaxLanes + 2;
  planner.layout().arena_floats = (lines | 1) * kMaxLanes;
  return std::move(planner.layout());
}

// A layer with many rows of one stream has already shared out the cost of reading its weights.
int64_t WeightBytesToShare(const Layout& separate, int64_t weight_bytes) {
  int64_t shared_already = 0;
  std::set<const float*> seen;
  for (const Step& step : separate.steps) {
    const auto* product = std::get_if<ProductStep>(&step);
    if (product == nullptr || product->count <= 2) continue;
    const Panels& weights = product->layer.weights;
    if (!weights.is_packed() || !seen.insert(weights.data.constants).second) continue;
    const int64_t bytes = weights.floats() * int64_t{sizeof(float)};
    shared_already += bytes - 2 * bytes / product->count;
  }
  return weight_bytes - shared_already;
}

int SeparateBatchSize(const Plan& plan, int64_t weight_bytes) {
  const int64_t arena_bytes = plan.separate.arena_floats * int64_t{sizeof(float)};
  int64_t streams =
      std::max(kBatchBytes, WeightBytesToShare(plan.separate, weight_bytes)) / arena_bytes;
  // A subprogram makes its own batches, of the streams that take it.
  if (std::ranges::any_of(plan.separate.steps, [](const Step& step) {
        return std::holds_alternative<WhileStep>(step);
      })) {
    streams = kLargestBatchBytes / arena_bytes;
  }
  // A long sequence passes through the cache in order, so its arena need not fit there.
  if (MostlyWaitsOnItself(plan.separate, plan.lanes)) {
    streams =
        std::max(streams, std::min<int64_t>(TileSet::kMaxRows, kLargestBatchBytes / arena_bytes));
  }
  return static_cast<int>(std::clamp<int64_t>(streams, 1, Layout::kMostStreams));
}

// A vector of streams cannot share a step in which each has its own matrix. Nor are they enough to
// pay for reading int8 weights that are not in cache.
bool CanRunInterleaved(const Layout& separate, int64_t weight_bytes) {
  const auto suits_lanes = [&](const Layer& layer) {
    return layer.weights.precision == Precision::kFloat32 ||
           (layer.weights.precision == Precision::kInt8 && weight_bytes <= kMostCachedWeightBytes);
  };
  const Overloaded can_run_interleaved{
      [&](const ProductStep& step) {
        // Interleaved, a product of two streams' values is a reduction, at half the speed of tiles.
        return suits_lanes(step.layer) && (step.layer.weights.is_packed() ||
                                           MultiplyAdds(step, 1) <= kMostInterleavedDataProduct);
      },
      [&](const RecurrenceStep& step) {
        return step.SharesWeights() && suits_lanes(step.input) && suits_lanes(step.recurrent) &&
               suits_lanes(step.candidate);
      },
      [&](const CellGroupStep& step) {
        return std::ranges::all_of(step.layers, suits_lanes, &RecurrenceStep::input);
      },
      [](const WinogradStep&) { return false; },
      [](const WhileStep&) { return false; },
      [](const auto&) { return true; }};
  return std::ranges::all_of(
      separate.steps, [&](const Step& step) { return std::visit(can_run_interleaved, step); });
}

}  // namespace

std::shared_ptr<const Plan> Compile(Program program, const std::vector<StateBinding>& state,
                                    const ModelOptions& options, WeightStore& weights,
                                    LayoutChoice choice) {
  std::vector<int> chunk_inputs(program.inputs.size());
  std::iota(chunk_inputs.begin(), chunk_inputs.end(), 0);
  for (const StateBinding& binding : state) {
    std::erase(chunk_inputs, binding.input);
    program.outputs[binding.output].type = program.inputs[binding.input].type;
  }
  AdmitMissingValues(program, chunk_inputs, options.limits.memory_bytes);
  SeparateExactValues(program);
  const StateTraffic traffic(program, state);
  const OptimisedProgram optimised = Optimise(program, traffic.ports());
  Packer packer(weights, options);
  const auto layout = [&](bool interleaved) {
    return MakeLayout(Planner(optimised, interleaved, packer, options.limits.memory_bytes), traffic,
                      optimised.order);
  };

  Plan plan{.lanes = VectorLanes(), .separate = layout(false), .shifts = traffic.shifts()};
  for (const Check& check : program.checks) plan.check_messages.push_back(check.message);
  for (const Step& step : plan.separate.steps) plan.multiply_adds += MultiplyAdds(step, 1);
  const int64_t arena_bytes = plan.separate.arena_floats * int64_t{sizeof(float)};
  plan.separate.streams = SeparateBatchSize(plan, packer.packed_bytes());
  plan.weights_are_far = packer.packed_bytes() > kLeastFarWeightBytes;

  const int64_t largest_interleaved =
      std::min(kLargestBatchBytes, options.limits.memory_bytes / 16);
  if (CanRunInterleaved(plan.separate, packer.packed_bytes()) &&
      arena_bytes * plan.lanes <= largest_interleaved) {
    Layout interleaved = layout(true);
    interleaved.streams = plan.lanes;
    const double streams =
        EstimateCycles(interleaved, plan.lanes) / (1 + EstimateCycles(plan.separate, plan.lanes));
    plan.interleaved_from =
        std::max(2, static_cast<int>(std::ceil(std::min<double>(streams, kMaxLanes + 1))));
    if (choice == LayoutChoice::kInterleavedIfPossible) plan.interleaved_from = 1;
    if (plan.interleaved_from <= plan.lanes) plan.interleaved = std::move(interleaved);
  }
  return std::make_shared<const Plan>(std::move(plan));
}

int64_t MultiplyAdds(const Plan& plan) { return plan.multiply_adds; }

int64_t ArenaBytes(const Plan& plan) {
  const int64_t floats = std::max(plan.separate.arena_floats * plan.separate.streams,
                                  plan.interleaved ? plan.interleaved->arena_floats : 0);
  int64_t inner = 0;
  for (const Step& step : plan.separate.steps) {
    if (const auto* loop = std::get_if<WhileStep>(&step)) inner += ArenaBytes(*loop->body);
  }
  return floats * int64_t{sizeof(float)} + inner;
}

}  // namespace runnel

// Scan, unrolled.
#include <algorithm>

#include "engine/ops/families.h"
#include "engine/ops/subgraphs.h"

namespace runnel {
namespace {

// One step of each scanned input, or zeros of that shape if there are no steps.
void AddSteps(std::span<const Expr> scanned, const Axes& axes, const std::vector<int64_t>& reversed,
              int64_t trip, std::vector<Item>& arguments) {
  for (size_t i = 0; i < scanned.size(); ++i) {
    const Expr& x = scanned[i];
    const int axis = x.Axis(axes[i]);
    arguments.emplace_back(x.dim(axis) == 0
                               ? x.Sum({axis}).Squeeze(axis)
                               : x.At(axis, reversed[i] != 0 ? x.dim(axis) - 1 - trip : trip));
  }
}

std::vector<Item> Scan(const Op& op, const std::vector<Expr>& inputs, const char* directions) {
  const Body& body = op.Subgraph("body");
  const size_t count = CheckRange("num_scan_inputs", op.Int("num_scan_inputs"), 1, inputs.size());
  const size_t carried = inputs.size() - count;
  if (body.inputs.size() != inputs.size() || body.outputs.size() < carried) {
    Refuse("its body's inputs and outputs do not match its own");
  }
  const std::span<const Expr> scanned = std::span(inputs).subspan(carried);
  const Axes axes = op.IntForEach("scan_input_axes", count, 0);
  const std::vector<int64_t> reversed = op.IntForEach(directions, count, 0);
  const int64_t trips = CheckTrips(scanned[0].dim(axes[0]));
  for (size_t i = 0; i < count; ++i) {
    CheckRange("the length of a scanned input", scanned[i].dim(axes[i]), trips, trips);
  }
  std::vector<Item> values(inputs.begin(), inputs.begin() + carried);
  const LoopSites sites(op, body.inputs, body.outputs, reversed != std::vector<int64_t>(count, 0),
                        values);
  const size_t collected = body.outputs.size() - carried;
  Collector collector(collected);
  std::vector<Item> first;
  for (int64_t trip = 0; trip < std::max<int64_t>(trips, 1); ++trip) {
    std::vector<Item> arguments = values;
    AddSteps(scanned, axes, reversed, trip, arguments);
    const std::vector<Item> results =
        CallWhile(op, Boolean(op, trips > 0), body, std::move(arguments), body.outputs);
    if (trips > 0) values.assign(results.begin(), results.begin() + carried);
    if (trip == 0) first = values;
    collector.Add(std::span(results).subspan(carried));
  }
  sites.Suspend(first, values, trips, false);
  const Axes output_axes = op.IntForEach("scan_output_axes", collected, 0);
  const std::vector<int64_t> output_reversed =
      op.IntForEach("scan_output_directions", collected, 0);
  for (size_t i = 0; i < collected; ++i) {
    values.emplace_back(collector.Stacked(i, trips, output_axes[i], output_reversed[i] != 0));
  }
  return values;
}

// In opset 8, every input and output of a Scan had a batch axis in front.
std::vector<Item> ScanBatch(const Op& op) {
  if (op.Has(0)) Refuse("sequence_lens is not supported; export with opset 9 or later");
  const int64_t batch = CheckRange("the batch size", op.Input(1).dim(0), 1);
  Collector collector(op.Subgraph("body").outputs.size());
  for (int64_t row = 0; row < batch; ++row) {
    std::vector<Expr> inputs;
    for (int i = 1; i < op.input_count(); ++i) inputs.push_back(op.Input(i).At(0, row));
    collector.Add(Scan(op, inputs, "directions"));
  }
  std::vector<Item> outputs;
  for (size_t i = 0; i < collector.size(); ++i) outputs.emplace_back(collector.Stacked(i, batch));
  return outputs;
}

}  // namespace

Outputs LowerScan(const Op& op) {
  return Outputs(op.opset() < 9 ? ScanBatch(op) : Scan(op, op.Inputs(), "scan_input_directions"));
}

}  // namespace runnel

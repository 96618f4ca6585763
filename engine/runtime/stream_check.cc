#include "engine/runtime/stream_check.h"

#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "engine/runtime/bound_plan.h"
#include "engine/runtime/example_values.h"
#include "engine/runtime/executor.h"
#include "engine/wording.h"

namespace runnel {
namespace {

// The file's graph may fold its first step at load, which rounds differently.
constexpr float kTolerance = 1e-3F;

using Tensors = std::vector<std::vector<float>>;

// `count` of the `grains` in a tensor, from `first` on.
std::vector<float> Excerpt(const std::vector<float>& whole, const TimeRows& layout, int64_t grains,
                           int64_t first, int64_t count) {
  std::vector<float> part;
  for (int64_t row = 0; row < layout.rows; ++row) {
    const auto start = whole.begin() + (row * grains + first) * layout.per_grain;
    part.insert(part.end(), start, start + count * layout.per_grain);
  }
  return part;
}

// `inputs` are in the order of ModelInfo's. Nothing if the chunk fails.
std::optional<Tensors> RunChunk(const ModelInfo& info, const BoundPlan& bound, Tensors inputs,
                                std::vector<float>& state) {
  if (!bound.length_axes.empty()) return std::nullopt;
  Tensors outputs;
  std::vector<const void*> in;
  std::vector<void*> out;
  in.reserve(bound.inputs.size());
  out.reserve(bound.output_shapes.size());
  for (const int input : bound.inputs) {
    inputs[input] = FloatsToWords(inputs[input], info.inputs[input].type);
    in.push_back(inputs[input].data());
  }
  for (const Shape& shape : bound.output_shapes) {
    out.push_back(outputs.emplace_back(WordCount(info.outputs[out.size()].type, shape)).data());
  }
  StreamData stream{in.data(), out.data(), state.data()};
  Executor().Run(*bound.plan, {&stream, 1});
  if (stream.fault.kind != Fault::Kind::kNone) return std::nullopt;
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = WordsToFloats(outputs[i], info.outputs[i].type);
  }
  return outputs;
}

bool Differ(const std::vector<float>& got, const std::vector<float>& expected) {
  float scale = 1;
  for (const float value : expected) scale = std::max(scale, std::fabs(value));
  return !std::ranges::equal(
      got, expected, [&](float a, float b) { return !(std::fabs(a - b) > kTolerance * scale); });
}

Analysis WithoutHiddenState(Analysis analysis) {
  std::erase_if(analysis.info.state, [&](const StateSpec& state) {
    return analysis.model.carried.contains(state.name);
  });
  analysis.model.carried.clear();
  return analysis;
}

}  // namespace

void CheckStreaming(const Analysis& analysis, const ModelOptions& options, WeightStore& weights) {
  if (!analysis.timeline || analysis.model.carried.empty() || !analysis.example.decided.empty()) {
    return;
  }
  const Timeline& timeline = *analysis.timeline;
  const int64_t half = timeline.fewest_grains;
  const Specialisation both = timeline.WithGrains(analysis.example, 2 * half);
  const ModelOptions exact{.limits = options.limits};
  const std::vector<TensorView> no_values(analysis.info.inputs.size());
  const auto file = BuildBoundPlan(WithoutHiddenState(analysis), both, no_values, exact, weights);
  const auto streamed =
      BuildBoundPlan(analysis, timeline.WithGrains(both, half), no_values, exact, weights);

  Tensors whole;
  std::array<Tensors, 2> halves;
  for (const int input : analysis.chunk_inputs) {
    const OpenInput& open = analysis.model.inputs[input];
    const Shape& shape = both.shapes[input];
    whole.push_back(ExampleValues(open.type, open.used ? ElementCount(shape) : 0));
    const auto time = timeline.inputs.find(input);
    for (const int turn : {0, 1}) {
      halves[turn].push_back(
          time == timeline.inputs.end()
              ? whole.back()
              : Excerpt(whole.back(), {shape, time->second}, 2 * half, turn * half, half));
    }
  }
  std::vector<float> state = analysis.file_state;
  const std::optional<Tensors> expected = RunChunk(analysis.info, *file, whole, state);
  state = analysis.file_state;
  const bool started = RunChunk(analysis.info, *streamed, halves[0], state).has_value();
  const std::optional<Tensors> got = RunChunk(analysis.info, *streamed, halves[1], state);
  // Made-up data may be out of the model's range, which says nothing about streaming.
  if (!expected || !started || !got) return;

  for (size_t i = 0; i < got->size(); ++i) {
    const TensorSpec& output = analysis.info.outputs[i];
    std::vector<float> tail = (*expected)[i];
    if (const auto time = timeline.outputs.find(output.name); time != timeline.outputs.end()) {
      const TimeRows layout(timeline.output_shapes.at(output.name), time->second);
      if (std::ssize(tail) == layout.rows * layout.per_grain * 2 * half) {
        tail = Excerpt(tail, layout, 2 * half, half, half);
      }
    }
    if (Differ((*got)[i], tail)) {
      Refuse("output '", output.name, "' differs between two chunks and one run over both. Pass ",
             Mention(setting::kStateNone), " to run each chunk alone, as the file does");
    }
  }
}

}  // namespace runnel

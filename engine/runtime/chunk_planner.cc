#include "engine/runtime/chunk_planner.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <bit>

#include "engine/error.h"
#include "engine/plan/pack_ahead.h"
#include "engine/runtime/example_values.h"
#include "engine/runtime/stream_check.h"
#include "engine/wording.h"

namespace runnel {
namespace {

// A block is long enough to spread the cost of moving state, and short enough to stay in cache.
constexpr int64_t kSlotsInBlock = int64_t{1} << 17;
constexpr int64_t kShortestFullBlock = 8;
constexpr int64_t kLongestBlock = 128;
// Wide layers need this many rows to pay for reading their weights, if the slots are not too many.
constexpr int64_t kWideBlock = 64;
constexpr int64_t kSlotsInWideBlock = int64_t{1} << 21;
// A fixed chunk of up to this many blocks is compiled whole.
constexpr int64_t kBlocksInExactPlan = 4;

int64_t FullBlock(const Timeline& timeline) {
  const int64_t shortest =
      std::clamp(kSlotsInWideBlock / timeline.slots_per_grain, kShortestFullBlock, kWideBlock);
  const int64_t fitting =
      std::clamp(kSlotsInBlock / timeline.slots_per_grain, shortest, kLongestBlock);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(fitting)));
}

bool HasFreeAxis(const TensorSpec& input) {
  return !input.unused && std::ranges::count(input.shape, kAnySize) > 0;
}

// Where it is not known which axis is time, a chunk has no steps if all that can be empty is.
bool HasSteps(const ModelInfo& info, std::span<const TensorView> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (HasFreeAxis(info.inputs[i]) && !inputs[i].bytes.empty()) return true;
  }
  return std::ranges::none_of(info.inputs, HasFreeAxis);
}

std::string KeyOf(const Specialisation& choice) {
  return absl::StrJoin(choice.shapes, "",
                       [](std::string* key, const Shape& shape) { *key += ShapeText(shape); });
}

bool HasSameValues(const BoundPlan& bound, std::span<const TensorView> inputs) {
  return std::ranges::all_of(bound.values, [&](const auto& entry) {
    return std::ranges::equal(entry.second, inputs[entry.first].bytes);
  });
}

// The runner trusts the layout with memory, so it must hold at lengths that no proof tried.
void CheckLayout(const ChunkPlanImpl& chunk_plan) {
  for (const PlanRun& run : chunk_plan.runs) {
    for (size_t i = 0; i < chunk_plan.outputs.size(); ++i) {
      const Shape& shape = run.bound->output_shapes[i];
      if (ElementCount(shape) == chunk_plan.outputs[i].Elements(run.grains)) continue;
      Refuse("output '", chunk_plan.model->info.outputs[i].name, "' of a block of ", run.grains,
             " has shape ", ShapeText(shape), ", out of proportion to time; pass ",
             Mention(setting::kStateNone));
    }
  }
}

TensorLayout LayoutOf(DataType type, const Shape& shape, const TimeAxis* time, int64_t grains) {
  if (time == nullptr) return {.type = type, .row_size = ElementCount(shape)};
  const TimeRows rows(shape, *time);
  return {type, rows.rows, rows.per_grain * grains, rows.per_grain};
}

bool IsPlain(const ChunkPlanImpl& chunk_plan) {
  if (chunk_plan.runs.size() != 1 || chunk_plan.runs[0].repeats != 1) return false;
  const std::vector<int>& inputs = chunk_plan.runs[0].bound->inputs;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i] != i || !chunk_plan.inputs[i].IsFloatRun()) return false;
  }
  return chunk_plan.advances_state &&
         std::ranges::all_of(chunk_plan.outputs, &TensorLayout::IsFloatRun);
}

template <class Key>
const TimeAxis* FindTime(const std::map<Key, TimeAxis>& axes, const Key& key) {
  const auto found = axes.find(key);
  return found == axes.end() ? nullptr : &found->second;
}

}  // namespace

ChunkPlanner::ChunkPlanner(Analysis analysis, ModelOptions options)
    : analysis_(std::move(analysis)),
      options_(std::move(options)),
      facts_(std::make_shared<ModelFacts>(ModelFacts{analysis_.info, analysis_.initial_state})),
      is_fixed_(std::ranges::none_of(analysis_.info.inputs, HasFreeAxis)),
      blocks_(std::bit_width(uint64_t{kLongestBlock})),
      chunk_plans_(options_.limits.plans) {
  const bool has_one_plan = is_fixed_ && analysis_.is_probed && analysis_.example.decided.empty();
  has_one_plan ? CompileOnlyPlan() : PackWeights();
  CheckStreaming(analysis_, options_, weights_);
  const std::shared_ptr<WeightPool> pool = analysis_.model.graph->pool;
  if (has_one_plan) {
    // The plan has its own, packed copy of the weights.
    analysis_.model.graph.reset();
    analysis_.model.pinned.clear();
  }
  pool->LeaveFiles();
}

void ChunkPlanner::PackWeights() {
  if (!analysis_.is_probed) return;
  std::optional<Probe> example;
  try {
    example = analysis_.model.Try(analysis_.example);
  } catch (const LimitError&) {
    return;  // The caller's example may be too large, where other chunks are not.
  }
  if (example) packed_ahead_ = PackAhead(example->program, options_, weights_);
}

void ChunkPlanner::CompileOnlyPlan() {
  for (int index : analysis_.chunk_inputs) {
    const OpenInput& input = analysis_.model.inputs[index];
    if (input.used && ElementCount(analysis_.example.shapes[index]) > limits().chunk_elements) {
      throw LimitError(absl::StrCat(
          "input '", input.name, "' has shape ", ShapeText(analysis_.example.shapes[index]),
          ", past the limit of ", limits().chunk_elements, " elements in a chunk"));
    }
  }
  const std::vector<Tensor> example = ExampleInputs();
  std::vector<TensorView> views(example.size());
  std::ranges::transform(example, views.begin(), &Tensor::view);
  Make(views, /*may_compile=*/true);
}

std::shared_ptr<const ChunkPlanImpl> ChunkPlanner::Find(std::span<const TensorView> inputs) {
  return chunk_plans_.Find(
      [&](const ChunkPlanImpl& chunk_plan) { return chunk_plan.Fits(inputs); });
}

std::shared_ptr<const ChunkPlanImpl> ChunkPlanner::Make(std::span<const TensorView> inputs,
                                                        bool may_compile) {
  Specialisation choice{.shapes = analysis_.example.shapes};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (analysis_.info.inputs[i].unused) continue;
    choice.shapes[analysis_.chunk_inputs[i]].assign(inputs[i].shape.begin(), inputs[i].shape.end());
  }
  const auto fits = [&](const ChunkPlanImpl& known) { return known.Fits(inputs); };
  if (may_compile) {
    return chunk_plans_.FindOrMake(KeyOf(choice), fits,
                                   [&] { return Build(choice, inputs, true); });
  }
  // Never waits its turn, since whoever has it may be compiling.
  std::shared_ptr<const ChunkPlanImpl> chunk_plan = Build(choice, inputs, false);
  if (chunk_plan) chunk_plans_.Insert(chunk_plan);
  return chunk_plan;
}

bool ChunkPlanner::DropIdle() {
  return chunk_plans_.DropIdle([](const ChunkPlanImpl& chunk_plan) {
    return std::ranges::any_of(chunk_plan.runs,
                               [](const PlanRun& run) { return run.bound->receipt != nullptr; });
  });
}

std::shared_ptr<const ChunkPlanImpl> ChunkPlanner::Build(const Specialisation& choice,
                                                         std::span<const TensorView> inputs,
                                                         bool may_compile, bool may_cut) {
  const int64_t grains = analysis_.timeline ? CountGrains(choice) : 0;
  const bool is_cut = may_cut && ShouldCut(choice, grains);
  if (!is_cut && !may_compile) return nullptr;
  auto chunk_plan = std::make_shared<ChunkPlanImpl>();
  chunk_plan->model = facts_;
  chunk_plan->form = FormOf(analysis_.info, inputs);
  chunk_plan->advances_state = analysis_.timeline ? grains > 0 : HasSteps(analysis_.info, inputs);
  chunk_plan->runs = is_cut ? Cut(grains) : std::vector<PlanRun>(1);
  for (PlanRun& run : chunk_plan->runs) {
    run.bound = is_cut ? BlockOf(run.grains, inputs, may_compile)
                       : BuildBoundPlan(analysis_, choice, inputs, options_, weights_);
    if (!run.bound) return nullptr;
    if (is_cut && !run.bound->length_axes.empty()) {
      return Build(choice, inputs, may_compile, /*may_cut=*/false);
    }
    chunk_plan->work += run.repeats * MultiplyAdds(*run.bound->plan);
    for (const auto& [input, value] : run.bound->values) chunk_plan->form[input].value = value;
  }
  LayOut(*chunk_plan, grains, is_cut);
  CheckLayout(*chunk_plan);
  chunk_plan->is_plain = IsPlain(*chunk_plan);
  return chunk_plan;
}

bool ChunkPlanner::ShouldCut(const Specialisation& choice, int64_t grains) const {
  const std::optional<Timeline>& timeline = analysis_.timeline;
  // The proof covers one size of every other axis, and one value of each input that decides.
  if (!timeline || timeline->WithGrains(analysis_.example, grains).shapes != choice.shapes) {
    return false;
  }
  if (grains == 0) return true;
  if (timeline->fewest_grains > 1 || !analysis_.example.decided.empty()) return false;
  return !is_fixed_ || grains > kBlocksInExactPlan * FullBlock(*timeline);
}

int64_t ChunkPlanner::CountGrains(const Specialisation& choice) const {
  const auto& [first, first_time] = *analysis_.timeline->inputs.begin();
  const int64_t grains = choice.shapes[first][first_time.axis] / first_time.per_grain;
  for (const auto& [input, time] : analysis_.timeline->inputs) {
    const int64_t steps = choice.shapes[input][time.axis];
    const std::string found = absl::StrCat("input '", analysis_.model.inputs[input].name, "' has ",
                                           steps, " steps along axis ", time.axis, "; expected ");
    if (steps % time.per_grain != 0) {
      Refuse(found, "a multiple of ", time.per_grain, ", the model's stride in time",
             analysis_.model.carried.empty() ? ""
                                             : absl::StrCat(". With ", Mention(setting::kStateNone),
                                                            ", chunks of any length run alone"));
    }
    if (steps != grains * time.per_grain) {
      Refuse(found, grains * time.per_grain, ", to go with input '",
             analysis_.model.inputs[first].name, "'");
    }
  }
  return grains;
}

std::vector<PlanRun> ChunkPlanner::Cut(int64_t grains) const {
  std::vector<PlanRun> runs;
  for (int64_t block = FullBlock(*analysis_.timeline); grains > 0; block /= 2) {
    if (grains >= block) runs.push_back({.grains = block, .repeats = grains / block});
    grains %= block;
  }
  return runs;
}

std::shared_ptr<const BoundPlan> ChunkPlanner::BlockOf(int64_t grains,
                                                       std::span<const TensorView> inputs,
                                                       bool may_compile) {
  const auto fits = [&](const PlanRun& block) {
    return block.grains == grains && HasSameValues(*block.bound, inputs);
  };
  const auto compile = [&] {
    const Specialisation choice = analysis_.timeline->WithGrains(analysis_.example, grains);
    return std::make_shared<PlanRun>(
        PlanRun{BuildBoundPlan(analysis_, choice, inputs, options_, weights_), grains});
  };
  const std::shared_ptr<const PlanRun> block =
      may_compile ? blocks_.FindOrMake(absl::StrCat(grains), fits, compile) : blocks_.Find(fits);
  return block ? block->bound : nullptr;
}

void ChunkPlanner::LayOut(ChunkPlanImpl& chunk_plan, int64_t grains, bool is_cut) const {
  const ModelInfo& info = analysis_.info;
  for (size_t i = 0; i < info.inputs.size(); ++i) {
    const TimeAxis* time =
        is_cut ? FindTime(analysis_.timeline->inputs, analysis_.chunk_inputs[i]) : nullptr;
    chunk_plan.inputs.push_back(
        LayoutOf(info.inputs[i].type, chunk_plan.form[i].shape, time, grains));
  }
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    const TensorSpec& output = info.outputs[i];
    const TimeAxis* time = is_cut ? FindTime(analysis_.timeline->outputs, output.name) : nullptr;
    Shape shape = is_cut ? analysis_.timeline->output_shapes.at(output.name)
                         : chunk_plan.runs.front().bound->output_shapes[i];
    if (time != nullptr) shape[time->axis] = time->per_grain * grains;
    chunk_plan.outputs.push_back(LayoutOf(output.type, shape, time, grains));
    chunk_plan.shapes.push_back(std::move(shape));
  }
  if (is_cut) return;
  for (const auto& [output, axis] : chunk_plan.runs.front().bound->length_axes) {
    const std::span<const int64_t> shape = chunk_plan.shapes[output];
    chunk_plan.outputs[output] = {.type = info.outputs[output].type,
                                  .rows = ElementCount(shape.first(axis)),
                                  .row_size = ElementCount(shape.subspan(axis)),
                                  .length_axis = axis,
                                  .per_position = ElementCount(shape.subspan(axis + 1))};
  }
}

std::vector<Tensor> ChunkPlanner::ExampleInputs() const {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < analysis_.info.inputs.size(); ++i) {
    const TensorSpec& spec = analysis_.info.inputs[i];
    Tensor& tensor = tensors.emplace_back(
        Tensor{spec.type, analysis_.example.shapes[analysis_.chunk_inputs[i]]});
    // No limit has been held against an input that is never lowered.
    if (spec.unused && ElementCount(tensor.shape) > limits().chunk_elements) tensor.shape = {0};
    const auto decided = analysis_.example.decided.find(spec.name);
    const std::vector<float> values = decided != analysis_.example.decided.end()
                                          ? *decided->second.AsFloats()
                                          : ExampleValues(spec.type, ElementCount(tensor.shape));
    tensor.bytes.resize(values.size() * ByteSize(spec.type));
    FromFloats(values, spec.type, tensor.bytes.data());
  }
  return tensors;
}

}  // namespace runnel

#include "engine/runtime/planner.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <bit>

#include "engine/program/error.h"
#include "engine/runtime/example_values.h"

namespace runnel {
namespace {

// A block is long enough to spread the cost of moving state, and short enough to stay in cache.
constexpr int64_t kSlotsInBlock = int64_t{1} << 17;
constexpr int64_t kShortestFullBlock = 8;
constexpr int64_t kLongestBlock = 128;
// A fixed chunk of up to this many blocks is compiled whole.
constexpr int64_t kBlocksInExactPlan = 4;

int64_t FullBlock(const Timeline& timeline) {
  const int64_t fitting =
      std::clamp(kSlotsInBlock / timeline.slots_per_grain, kShortestFullBlock, kLongestBlock);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(fitting)));
}

bool HasFreeAxis(const TensorSpec& input) {
  return !input.unused && std::ranges::count(input.shape, kAnySize) > 0;
}

std::string KeyOf(const std::vector<Shape>& shapes) {
  return absl::StrJoin(shapes, "",
                       [](std::string* key, const Shape& shape) { *key += ShapeText(shape); });
}

bool HasSameValues(const ChunkForm& form, std::span<const TensorView> inputs) {
  return std::ranges::equal(form, inputs, [](const InputForm& known, const TensorView& input) {
    return !known.value || std::ranges::equal(*known.value, input.bytes);
  });
}

TensorLayout LayoutOf(DataType type, const Shape& shape, const TimeAxis* time, int64_t grains) {
  if (time == nullptr) return {.type = type, .row_size = ElementCount(shape)};
  const TimeRows rows(shape, *time);
  return {type, rows.rows, rows.per_grain * grains, rows.per_grain};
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
      blocks_(options_.limits.plans),
      itineraries_(options_.limits.plans) {
  if (!is_fixed_ || !analysis_.is_probed || !analysis_.example.decided.empty()) return;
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
  // The one plan has its own, packed copy of the weights.
  analysis_.model.graph.reset();
  analysis_.model.pinned.clear();
}

std::shared_ptr<const Itinerary> ChunkPlanner::Find(std::span<const TensorView> inputs) {
  return itineraries_.Find([&](const Itinerary& itinerary) { return itinerary.Fits(inputs); });
}

std::shared_ptr<const Itinerary> ChunkPlanner::Make(std::span<const TensorView> inputs,
                                                    bool may_compile) {
  auto itinerary = std::make_shared<Itinerary>();
  itinerary->model = facts_;
  itinerary->form = FormOf(analysis_.info, inputs);
  Specialisation choice{.shapes = analysis_.example.shapes};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputForm& form = itinerary->form[i];
    if (form.unused) continue;
    choice.shapes[analysis_.chunk_inputs[i]] = form.shape;
    if (HasFreeAxis(analysis_.info.inputs[i]) && form.byte_count == 0)
      itinerary->advances_state = false;
  }

  const std::optional<Timeline>& timeline = analysis_.timeline;
  const int64_t grains = timeline ? CountGrains(choice) : 0;
  // The proof covers one value of the inputs that decide, and needs a block of one grain.
  const bool can_cut =
      timeline && timeline->fewest_grains == 1 && analysis_.example.decided.empty();
  const bool is_cut =
      timeline && (grains == 0 ||
                   (can_cut && (!is_fixed_ || grains > kBlocksInExactPlan * FullBlock(*timeline))));
  itinerary->legs = is_cut ? Cut(grains) : std::vector<Leg>(1);
  for (Leg& leg : itinerary->legs) {
    leg.executable = ExecutableFor(is_cut ? timeline->WithGrains(choice, leg.grains) : choice,
                                   inputs, may_compile);
    if (!leg.executable) return nullptr;
    itinerary->work += leg.repeats * MultiplyAdds(*leg.executable->plan);
    for (size_t i = 0; i < inputs.size(); ++i)
      itinerary->form[i].value = leg.executable->form[i].value;
  }
  LayOut(*itinerary, grains, is_cut);
  return itineraries_.FindOrMake(
      KeyOf(choice.shapes), [&](const Itinerary& known) { return known.Fits(inputs); },
      [&] { return itinerary; });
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
             analysis_.model.carried.empty()
                 ? ""
                 : ". With --state none, chunks of any length run alone");
    }
    if (steps != grains * time.per_grain) {
      Refuse(found, grains * time.per_grain, ", to go with input '",
             analysis_.model.inputs[first].name, "'");
    }
  }
  return grains;
}

std::vector<Leg> ChunkPlanner::Cut(int64_t grains) const {
  std::vector<Leg> legs;
  for (int64_t block = FullBlock(*analysis_.timeline); grains > 0; block /= 2) {
    if (grains >= block) legs.push_back({.grains = block, .repeats = grains / block});
    grains %= block;
  }
  return legs;
}

std::shared_ptr<const Executable> ChunkPlanner::ExecutableFor(const Specialisation& choice,
                                                              std::span<const TensorView> inputs,
                                                              bool may_compile) {
  const auto fits = [&](const Block& block) {
    return block.shapes == choice.shapes && HasSameValues(block.executable->form, inputs);
  };
  const auto compile = [&] {
    return std::make_shared<Block>(
        Block{choice.shapes, BuildExecutable(analysis_, choice, inputs, options_, weights_)});
  };
  const std::shared_ptr<const Block> block =
      may_compile ? blocks_.FindOrMake(KeyOf(choice.shapes), fits, compile) : blocks_.Find(fits);
  return block ? block->executable : nullptr;
}

void ChunkPlanner::LayOut(Itinerary& itinerary, int64_t grains, bool is_cut) const {
  const ModelInfo& info = analysis_.info;
  for (size_t i = 0; i < info.inputs.size(); ++i) {
    const TimeAxis* time =
        is_cut ? FindTime(analysis_.timeline->inputs, analysis_.chunk_inputs[i]) : nullptr;
    itinerary.inputs.push_back(
        LayoutOf(info.inputs[i].type, itinerary.form[i].shape, time, grains));
  }
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    const TensorSpec& output = info.outputs[i];
    const TimeAxis* time = is_cut ? FindTime(analysis_.timeline->outputs, output.name) : nullptr;
    Shape shape = is_cut ? analysis_.timeline->output_shapes.at(output.name)
                         : itinerary.legs.front().executable->output_shapes[i];
    if (time != nullptr) shape[time->axis] = time->per_grain * grains;
    itinerary.outputs.push_back(LayoutOf(output.type, shape, time, grains));
    itinerary.shapes.push_back(std::move(shape));
  }
}

std::vector<Tensor> ChunkPlanner::ExampleInputs() const {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < analysis_.info.inputs.size(); ++i) {
    const TensorSpec& spec = analysis_.info.inputs[i];
    Tensor& tensor = tensors.emplace_back(
        Tensor{spec.type, analysis_.example.shapes[analysis_.chunk_inputs[i]]});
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

#include "engine/analysis/axis_roles.h"

#include <algorithm>

#include "engine/analysis/axis_groups.h"
#include "engine/analysis/dataflow.h"
#include "engine/analysis/outlook.h"
#include "engine/analysis/sites.h"
#include "engine/analysis/state_shapes.h"
#include "engine/error.h"

namespace runnel {
namespace {

// A strided front end hides small changes from the layers behind it.
constexpr int64_t kGrowthFactors[] = {2, 8, 64, 512, 4096, 16384};
// Only a layer of one step can hide behind a longer stride.
constexpr int64_t kUsualGrowth = 512;
constexpr int64_t kMaxGrownSlots = int64_t{1} << 20;
constexpr int64_t kMaxGrownElements = int64_t{1} << 18;
constexpr int64_t kLongAxis = 128;
constexpr int64_t kLongAxisCut = 8;
// Of one input's steps to another's.
constexpr int64_t kHighestRate = 8192;
constexpr size_t kMaxGrownGroups = 512;

// What longer axes did to a program.
struct Effect {
  // A recurrent layer takes more steps.
  bool steps = false;
  // One has more rows.
  bool rows = false;
  // One has more of both, so the axes are not of one kind.
  bool mixed = false;
  bool padded_axis = false;
  bool outputs = false;
};

Effect Compare(const Program& before, const Program& after) {
  Effect effect;
  ForEachSitePair(before, after, [&](const Site& a, const Site& b) {
    const bool longer = a.extent != b.extent;
    const bool wider = a.initial.size() != b.initial.size();
    if (!IsRecurrent(b)) {
      effect.padded_axis |= longer;
      return;
    }
    effect.steps |= longer && !wider;
    effect.rows |= wider;
    effect.mixed |= longer && wider && a.kind == Site::Kind::kCell;
  });
  effect.outputs =
      !std::ranges::equal(before.outputs, after.outputs, {}, &Port::shape, &Port::shape);
  return effect;
}

class Classifier {
 public:
  Classifier(const Specialiser& model, const Probe& first, const std::vector<StatePair>& state)
      : model_(model), first_(first), state_(state) {
    for (const InputAxis axis : FreeAxes(model, &OpenInput::declared)) {
      const std::string& name = model.inputs[axis.input].name;
      if (first.choice.decided.contains(name)) continue;
      const bool is_state = std::ranges::count(state, name, &StatePair::input) > 0;
      (is_state ? state_axes_ : data_axes_).push_back(axis);
    }
    for (const Port& output : first.program.outputs) {
      roles_.output_shapes[output.name] = output.shape;
    }
  }

  AxisRoles Run() && {
    size_t grown = 0;
    for (const AxisGroup& group : LikelyGroups(model_, data_axes_)) {
      const auto is_settled = [&](InputAxis axis) { return Contains(settled_, axis); };
      if (std::ranges::any_of(group, is_settled) || !HasOneAxisOfEachInput(group)) continue;
      if (++grown > kMaxGrownGroups) {
        throw LimitError(absl::StrCat("it has more than ", kMaxGrownGroups,
                                      " free axes that do not grow together"));
      }
      Classify(group);
    }
    for (const InputAxis axis : data_axes_) {
      if (!Contains(settled_, axis) && first_.choice.size(axis) == 1) roles_.stuck.push_back(axis);
    }
    if (roles_.time.empty() && state_.empty()) FindUnequalRates();
    if (roles_.longer) {
      roles_.lengths.insert(roles_.lengths.begin(), {.axes = roles_.time,
                                                     .responsive = roles_.longer->choice,
                                                     .has_layers = true,
                                                     .has_sites = true});
    }
    if (!roles_.batch.empty()) model_.Note("The batch is ", AxesText(model_, roles_.batch), ".");
    if (!roles_.stuck.empty()) {
      model_.Note("The graph takes no other size for ", AxesText(model_, roles_.stuck), ".");
    }
    return std::move(roles_);
  }

 private:
  static bool HasOneAxisOfEachInput(const AxisGroup& group) {
    return std::ranges::adjacent_find(group, {}, &InputAxis::input) == group.end();
  }

  Specialisation Grown(const AxisGroup& group, int64_t factor) const {
    Specialisation choice = first_.choice;
    for (const InputAxis axis : group) {
      choice.size(axis) = std::max<int64_t>(choice.size(axis), 1) * factor;
    }
    return choice;
  }

  // Grows the axes until the recurrent layers, or without any the outputs, show it.
  std::optional<Probe> Grow(const AxisGroup& group) const {
    const bool is_recurrent = std::ranges::any_of(first_.program.sites, IsRecurrent);
    const bool has_one_step = std::ranges::any_of(first_.program.sites, [](const Site& site) {
      return IsRecurrent(site) && site.extent == 1;
    });
    std::optional<Probe> grown;
    for (const int64_t factor : kGrowthFactors) {
      if (factor > kUsualGrowth && (!has_one_step || SlotCount(grown->program) > kMaxGrownSlots))
        break;
      const Specialisation choice = Grown(group, factor);
      if (grown && LargestInput(choice, group) > kMaxGrownElements) break;
      std::optional<Probe> next = model_.Try(choice);
      if (!next) break;
      grown = std::move(next);
      const Effect effect = Compare(first_.program, grown->program);
      if (effect.steps || effect.rows || (effect.outputs && !is_recurrent)) break;
    }
    return grown;
  }

  bool StateFits(const Program& program) const {
    return std::ranges::all_of(state_, [&](const StatePair& pair) {
      const Port* input = FindPort(program.inputs, pair.input);
      const Port* output = FindPort(program.outputs, pair.output);
      return input == nullptr || (output != nullptr && input->slots.size() == output->slots.size());
    });
  }

  // Grows the axes along with the state's of the same name, or else with all of the state's.
  std::optional<Probe> GrowWithState(const AxisGroup& group) const {
    if (std::optional<Probe> grown = TryWithFittedState(model_, Grown(group, 2));
        grown && StateFits(grown->program)) {
      return grown;
    }
    AxisGroup namesakes;
    std::ranges::copy_if(state_axes_, std::back_inserter(namesakes), [&](InputAxis at) {
      return !model_.symbol(at).empty() && model_.symbol(at) == model_.symbol(group.front());
    });
    for (const AxisGroup& followers : {namesakes, state_axes_}) {
      if (followers.empty()) continue;
      std::optional<Probe> grown = model_.Try(Grown(Union(group, followers), 2));
      if (grown && StateFits(grown->program)) return grown;
    }
    return std::nullopt;
  }

  void Classify(const AxisGroup& group) {
    std::optional<Probe> with_state = GrowWithState(group);
    if (with_state && roles_.batch.empty() && TakeAsBatch(group, *with_state)) return;
    std::optional<Probe> grown = Grow(group);
    // Such as the height of the image that a convolutional cell keeps.
    if (with_state && (!grown || (!StateFits(grown->program) &&
                                  !Compare(first_.program, grown->program).steps))) {
      grown = std::move(with_state);
    }
    if (!grown) return;
    const Effect effect = Compare(first_.program, grown->program);
    if (effect.mixed || (!effect.steps && !StateFits(grown->program))) return;
    if (state_.empty() && roles_.batch.empty() && !MixesRows(group, *grown) &&
        TakeAsBatch(group, *grown)) {
      return;
    }
    settled_ = Union(settled_, group);
    NoteOutputShapes(grown->program);
    if (effect.steps) {
      AxisGroup time = group;
      if (group.size() > 1) {
        std::erase_if(time, [&](InputAxis axis) { return IsBystander(axis, group, *grown); });
      }
      roles_.time = Union(roles_.time, time);
      roles_.longer = std::move(grown);
    } else {
      roles_.lengths.push_back({.axes = group,
                                .responsive = effect.outputs ? grown->choice : Grown(group, 2),
                                .has_sites = effect.padded_axis});
    }
  }

  // A large probe with its long axes cut, but for those `kept`, if the graph takes that.
  std::optional<Probe> WithLongAxesCut(const Probe& probe, const AxisGroup& kept) const {
    if (SlotCount(probe.program) <= kMaxGrownSlots) return std::nullopt;
    Specialisation choice = probe.choice;
    bool is_cut = false;
    for (const InputAxis axis : data_axes_) {
      if (Contains(kept, axis) || choice.size(axis) < kLongAxis) continue;
      choice.size(axis) /= kLongAxisCut;
      is_cut = true;
    }
    std::optional<Probe> cut = is_cut ? model_.Try(std::move(choice)) : std::nullopt;
    const auto is_empty = [](const Port& output) { return output.slots.empty(); };
    if (cut && std::ranges::any_of(cut->program.outputs, is_empty)) return std::nullopt;
    return cut;
  }

  // Attention and normalisation grow as a batch does. A loop's rows may meet in its condition.
  bool MixesRows(const AxisGroup& group, const Probe& grown) const {
    const Effect effect = Compare(first_.program, grown.program);
    if (effect.steps || effect.padded_axis || !effect.outputs) return false;
    const std::optional<Probe> shorter = WithLongAxesCut(grown, group);
    const Reaches reaches(model_, shorter ? shorter->program : grown.program, group);
    if (!effect.rows) return !reaches.mixings().empty();
    const Outlook outlook = Look(*model_.graph, reaches, model_.outputs, 1);
    return outlook.back && !outlook.ahead;
  }

  // Whether the axis may be longer or shorter than the rest of a group that holds time, and has no
  // say in the steps: the length of a memory that is attended to, for one.
  bool IsBystander(InputAxis axis, const AxisGroup& group, const Probe& grown) const {
    Specialisation longer = grown.choice;
    longer.size(axis) *= 2;
    const std::optional<Probe> probe = model_.Try(longer);
    if (!probe || Compare(grown.program, probe->program).steps) return false;
    Specialisation shorter = grown.choice;
    for (const InputAxis other : group) shorter.size(other) *= other == axis ? 1 : 2;
    return model_.Try(shorter).has_value();
  }

  // Where a stride rounds, the first probe need not hold two inputs in the ratio of their rates,
  // and then they grow neither together nor alone.
  void FindUnequalRates() {
    if (std::ranges::none_of(first_.program.sites, IsRecurrent)) return;
    for (const InputAxis slow : roles_.stuck) {
      for (const InputAxis fast : data_axes_) {
        if (fast.input == slow.input || Contains(roles_.batch, fast)) continue;
        if (std::optional<Probe> longer = WithSecondStep(slow, fast)) {
          roles_.time = Union({slow}, {fast});
          roles_.longer = std::move(longer);
          return;
        }
      }
    }
  }

  // Looks for a length of `fast` that goes with two steps of `slow`.
  std::optional<Probe> WithSecondStep(InputAxis slow, InputAxis fast) const {
    Specialisation choice = Grown({slow}, 2);
    for (int64_t size = 2; size <= 2 * kHighestRate; size *= 2) {
      choice.size(fast) = size;
      if (LargestInput(choice, {fast}) > 4 * kMaxGrownElements) break;
      std::optional<Probe> probe = model_.Try(choice);
      if (probe && Compare(first_.program, probe->program).steps) return probe;
    }
    return std::nullopt;
  }

  bool TakeAsBatch(const AxisGroup& group, const Probe& wider) {
    const Effect effect = Compare(first_.program, wider.program);
    if (effect.steps || effect.mixed || effect.padded_axis || !effect.outputs) return false;
    roles_.batch = group;
    settled_ = Union(settled_, group);
    for (const Port& output : wider.program.outputs) {
      const Port* before = FindPort(first_.program.outputs, output.name);
      if (before == nullptr || before->shape == output.shape) continue;
      // A Squeeze may have dropped a batch of 1, and then no axis is the batch.
      if (before->shape.size() != output.shape.size()) continue;
      roles_.output_batch_axes[output.name] = static_cast<int>(
          std::ranges::mismatch(before->shape, output.shape).in1 - before->shape.begin());
    }
    return true;
  }

  void NoteOutputShapes(const Program& program) {
    for (const Port& output : program.outputs) {
      Shape& seen = roles_.output_shapes[output.name];
      if (seen.size() != output.shape.size()) {
        seen.assign(std::max(seen.size(), output.shape.size()), kAnySize);
        continue;
      }
      for (size_t axis = 0; axis < seen.size(); ++axis) {
        if (seen[axis] != output.shape[axis]) seen[axis] = kAnySize;
      }
    }
  }

  const Specialiser& model_;
  const Probe& first_;
  const std::vector<StatePair>& state_;
  AxisGroup data_axes_;
  AxisGroup state_axes_;
  AxisGroup settled_;
  AxisRoles roles_;
};

}  // namespace

AxisRoles FindAxisRoles(const Specialiser& model, const Probe& first,
                        const std::vector<StatePair>& state) {
  return Classifier(model, first, state).Run();
}

AxisRoles UnknownAxisRoles(const Probe& first) {
  AxisRoles roles;
  for (const Port& output : first.program.outputs) {
    roles.output_shapes[output.name] = Shape(output.shape.size(), kAnySize);
  }
  return roles;
}

}  // namespace runnel

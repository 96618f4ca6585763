#include "engine/analysis/cut_proof.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "engine/analysis/dataflow.h"
#include "engine/analysis/numbering.h"
#include "engine/analysis/sites.h"
#include "engine/error.h"
#include "engine/ops/lower.h"

namespace runnel {
namespace {

// With the shortest chunk this makes a prime, which few patterns along time divide.
constexpr int64_t kFewestExtraGrains = 10;

// Bounds on the one long lowering, which must add only milliseconds to a load.
constexpr int64_t kLongestTrial = 4096;
constexpr int64_t kTrialBytes = int64_t{16} << 20;
constexpr int64_t kOperationBytes = 4096;

// A numbered run over part of a stream.
struct Stretch {
  const Program& program;
  int64_t first;
  int64_t grains;
  Numbers numbers;
};

// The first node that computes more for each step of a long run than of a short one, if any.
std::optional<std::string> NodeThatDropsSteps(const Program& shorter, int64_t short_length,
                                              const Program& longer, int64_t long_length) {
  std::map<std::string, int64_t> few = SlotsByNode(shorter);
  std::map<std::string, int64_t> many = SlotsByNode(longer);
  for (const Operation& operation : longer.operations) {
    const std::string& node = operation.node;
    if (few[node] * long_length < many[node] * short_length) return node;
  }
  return std::nullopt;
}

// A node that would begin to drop steps in a run longer than either, if any.
std::optional<std::string> NodeThatWillCapTime(const Program& shorter, const Program& longer) {
  for (const auto& [node, cap] : longer.caps) {
    const auto twin = shorter.caps.find(node);
    if (twin != shorter.caps.end() && twin->second.bound == cap.bound &&
        twin->second.length < cap.length) {
      return node;
    }
  }
  return std::nullopt;
}

class Prover {
 public:
  Prover(const Specialiser& model, Timeline timeline, std::vector<StatePair> state)
      : model_(model), timeline_(std::move(timeline)), state_(std::move(state)) {
    for (const std::string& site : model.carried) state_.push_back({site, site});
  }

  CutVerdict Run(const Specialisation& choice, int64_t extra_grains) {
    CutVerdict verdict = Compare(choice, extra_grains);
    verdict.grains = 3 * timeline_.fewest_grains + extra_grains;
    return verdict;
  }

 private:
  CutVerdict Compare(const Specialisation& choice, int64_t extra_grains) {
    const int64_t few = timeline_.fewest_grains;
    const int64_t many = few + extra_grains;
    const int64_t all = many + 2 * few;
    const std::optional<Probe> tail = model_.Try(timeline_.WithGrains(choice, few));
    const std::optional<Probe> head = model_.Try(timeline_.WithGrains(choice, many));
    const std::optional<Probe> whole = model_.Try(timeline_.WithGrains(choice, all));
    if (!tail || !head || !whole || !HasState(tail->program, whole->program) ||
        !HasState(head->program, whole->program)) {
      return {CutVerdict::Kind::kForgets};
    }
    for (const Port& output : whole->program.outputs) {
      if (FindTimeIn(output, all, FindPort(head->program.outputs, output.name), many)) continue;
      const auto node = NodeThatDropsSteps(head->program, many, whole->program, all);
      return {CutVerdict::Kind::kLooksAhead,
              node.value_or(ProducerOf(whole->program, output.slots.low()).node)};
    }

    const Stretch one = Number(whole->program, 0, all, nullptr);
    const Stretch a = Number(head->program, 0, many, nullptr);
    if (const auto node = CompareSteps(a, one)) return {CutVerdict::Kind::kLooksAhead, *node};
    const Stretch b = Number(tail->program, many, few, &a);
    if (const auto node = CompareSteps(b, one)) return {CutVerdict::Kind::kForgets, *node};
    const Stretch c = Number(tail->program, many + few, few, &b);
    if (const auto node = CompareSteps(c, one)) return {CutVerdict::Kind::kForgets, *node};
    for (const Port& output : whole->program.outputs) {
      if (timeline_.outputs.contains(output.name) || output.name == kRandomState) continue;
      // Over a single step a mean is a mere copy, so only the long run can show the node.
      if (const std::optional<Slot> slot = CompareEnds(output, c, one)) {
        return {CutVerdict::Kind::kLooksAhead, Blame(one, *slot, {&a, &b, &c})};
      }
    }
    if (const auto node = NodeThatWillCapTime(head->program, whole->program)) {
      return {CutVerdict::Kind::kForgets, *node};
    }
    timeline_.slots_per_grain =
        std::max<int64_t>(1, (std::ssize(one.numbers) - std::ssize(a.numbers)) / (all - many));
    return {.timeline = timeline_};
  }

  // Whether `program` has all of the state, at the sizes that it has in `other`.
  bool HasState(const Program& program, const Program& other) const {
    return std::ranges::all_of(state_, [&](const StatePair& pair) {
      const Port* expected = FindPort(other.inputs, pair.input);
      const auto fits = [&](const Port* port) {
        return expected != nullptr && port != nullptr &&
               port->slots.size() == expected->slots.size();
      };
      return fits(FindPort(program.inputs, pair.input)) &&
             fits(FindPort(program.outputs, pair.output)) &&
             fits(FindPort(other.outputs, pair.output));
    });
  }

  // An output must keep its shape, or have one axis in proportion to time.
  bool FindTimeIn(const Port& output, int64_t all, const Port* shorter, int64_t many) {
    if (shorter == nullptr || shorter->shape.size() != output.shape.size()) return false;
    Shape& shape = timeline_.output_shapes[output.name] = output.shape;
    const auto differs = std::ranges::mismatch(shape, shorter->shape).in1;
    if (differs == shape.end()) return true;
    if (*differs % all != 0) return false;
    const int64_t per_grain = *differs / all;
    *differs = per_grain * many;
    if (shape != shorter->shape) return false;
    *differs = kAnySize;
    timeline_.outputs[output.name] = {static_cast<int>(differs - shape.begin()), per_grain};
    return true;
  }

  // An element is known by its input, its row and its position in the stream.
  Numbers NumberInput(const Port& input, int64_t first, int64_t grains) const {
    const uint64_t name = std::hash<std::string>()(input.name);
    const auto time = timeline_.inputs.find(model_.Find(input.name).value_or(-1));
    const bool has_time = time != timeline_.inputs.end();
    const int64_t per_grain = has_time ? TimeRows(input.shape, time->second).per_grain : 0;
    const int64_t run = has_time ? per_grain * grains : input.slots.size();
    Numbers numbers(input.slots.size());
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
      numbers[i] = MixNumbers(MixNumbers(name, i / run), first * per_grain + i % run);
    }
    return numbers;
  }

  Stretch Number(const Program& program, int64_t first, int64_t grains,
                 const Stretch* before) const {
    std::map<std::string, Numbers> inputs;
    for (const Port& input : program.inputs) inputs[input.name] = NumberInput(input, first, grains);
    if (before != nullptr) {
      for (const StatePair& pair : state_) {
        inputs[pair.input] =
            NumbersOf(FindPort(before->program.outputs, pair.output)->slots, before->numbers);
      }
    }
    return {program, first, grains, NumberSlots(program, inputs)};
  }

  // Walks back from a slot that the `others` do not compute, to where the runs part.
  static std::string Blame(const Stretch& run, Slot slot,
                           std::initializer_list<const Stretch*> others) {
    absl::flat_hash_set<uint64_t> shared;
    for (const Stretch* other : others) shared.insert(other->numbers.begin(), other->numbers.end());
    const auto is_new = [&](Slot operand) {
      return !shared.contains(run.numbers[operand]) && !run.program.LiteralAt(operand) &&
             !InputAt(run.program, operand);
    };
    while (true) {
      const std::vector<Slot> operands = OperandsOf(run.program, slot);
      const auto cause = std::ranges::find_if(operands, is_new);
      if (cause == operands.end()) return ProducerOf(run.program, slot).node;
      slot = *cause;
    }
  }

  // The node to blame, if an output that keeps time differs from the same steps of the long run.
  std::optional<std::string> CompareSteps(const Stretch& part, const Stretch& whole) const {
    for (const auto& [name, time] : timeline_.outputs) {
      const Port& expected = *FindPort(whole.program.outputs, name);
      const Slots& got = FindPort(part.program.outputs, name)->slots;
      const TimeRows layout(expected.shape, time);
      const int64_t run = layout.per_grain * part.grains;
      if (got.size() != layout.rows * run) return "";
      for (int64_t i = 0; i < got.size(); ++i) {
        const int64_t at = (i / run * whole.grains + part.first) * layout.per_grain + i % run;
        if (part.numbers[got[i]] != whole.numbers[expected.slots[at]]) {
          return Blame(part, got[i], {&whole});
        }
      }
    }
    return std::nullopt;
  }

  // The slot of the long run at which an output differs from the last part's, if it does.
  static std::optional<Slot> CompareEnds(const Port& output, const Stretch& last,
                                         const Stretch& whole) {
    const Slots& got = FindPort(last.program.outputs, output.name)->slots;
    for (int64_t i = 0; i < output.slots.size(); ++i) {
      if (got.size() != output.slots.size() ||
          last.numbers[got[i]] != whole.numbers[output.slots[i]]) {
        return output.slots[i];
      }
    }
    return std::nullopt;
  }

  const Specialiser& model_;
  Timeline timeline_;
  std::vector<StatePair> state_;
};

// A graph that computes a bound on its steps passes on short runs. A run that is too long to number
// still shows whether every layer takes all of its steps.
std::optional<std::string> NodeThatCapsTime(const Specialiser& model, const Specialisation& choice,
                                            const Timeline& timeline) {
  const auto lower = [&](int64_t grains) { return model.Try(timeline.WithGrains(choice, grains)); };
  const int64_t few = timeline.fewest_grains;
  const std::optional<Probe> first = lower(few);
  const std::optional<Probe> second = lower(few + 1);
  if (!first || !second) return std::nullopt;
  const int64_t operations =
      std::ssize(second->program.operations) - std::ssize(first->program.operations);
  const int64_t bytes =
      timeline.slots_per_grain * 4 + std::max<int64_t>(operations, 0) * kOperationBytes;
  int64_t extra = std::min(kLongestTrial, kTrialBytes / bytes);
  std::optional<Probe> last;
  // No chunk that is past a limit can be run as the file says, so there is nothing to differ from.
  for (; extra > 1; extra /= 2) {
    try {
      last = lower(few + extra);
      break;
    } catch (const LimitError&) {
      continue;
    }
  }
  if (!last) return std::nullopt;
  for (const Site* site : SitesAlongTime(first->program, second->program)) {
    const auto extent = [&](const Probe& probe) {
      const auto twin = std::ranges::find(probe.program.sites, site->name, &Site::name);
      return twin != probe.program.sites.end() ? twin->extent : 0;
    };
    if (extent(*last) != site->extent + extra * (extent(*second) - site->extent)) return site->node;
  }
  return std::nullopt;
}

}  // namespace

CutVerdict ProveCut(const Specialiser& model, const Specialisation& choice,
                    const Timeline& timeline, const std::vector<StatePair>& pairs,
                    int64_t longest_pad) {
  // Most models that fail do so on short runs, which are far cheaper.
  CutVerdict verdict = Prover(model, timeline, pairs).Run(choice, kFewestExtraGrains);
  if (verdict.kind == CutVerdict::Kind::kCuts && longest_pad > kFewestExtraGrains) {
    verdict = Prover(model, timeline, pairs).Run(choice, longest_pad);
  }
  if (verdict.kind != CutVerdict::Kind::kCuts) return verdict;
  const std::optional<std::string> node = NodeThatCapsTime(model, choice, verdict.timeline);
  return node ? CutVerdict{CutVerdict::Kind::kForgets, *node, verdict.grains} : verdict;
}

}  // namespace runnel

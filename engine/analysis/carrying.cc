#include "engine/analysis/carrying.h"

#include <algorithm>
#include <functional>

#include "engine/analysis/axis_groups.h"
#include "engine/analysis/initial_state.h"
#include "engine/error.h"
#include "engine/wording.h"

namespace runnel {
namespace {

using Form = History::Form;
using Kind = History::Kind;

constexpr char kNothingToCarry[] = "nothing in the model depends on earlier steps";

std::string CarryNone() {
  return absl::StrCat(Mention(setting::kStateNone), " to run each chunk alone, as the file does");
}

std::string CarryOnlyPairs() {
  return absl::StrCat(Mention(setting::kStateOnly),
                      " to carry just the file's own state, as the file does");
}

bool IsFree(const Specialiser& model, const AxisGroup& axes) {
  return std::ranges::any_of(
      axes, [&](InputAxis at) { return model.inputs[at.input].allowed[at.axis] == kAnySize; });
}

// With no recurrent layer to go by, time is the one axis along which the model is causal.
History ChooseTime(const Specialiser& model, std::vector<History> causal) {
  const auto is_free = [&](const History& history) { return IsFree(model, history.causal_axes); };
  if (std::ranges::any_of(causal, is_free)) std::erase_if(causal, std::not_fn(is_free));
  History history = causal.front();
  if (causal.size() > 1) {
    history.obstacle =
        absl::StrCat("it looks back along both ", AxesText(model, history.causal_axes), " and ",
                     AxesText(model, causal[1].causal_axes), ", and either could be time");
    history.remedy = absl::StrCat("leave only time free with ", Mention(setting::kShape), ", as ",
                                  Mention(setting::kFreeSize));
  }
  return history;
}

History FindHistory(const Subject& subject, const AxisRoles& roles, bool must_carry) {
  RuledOut ruled_out{.axes = roles.batch, .plain_axes = roles.batch};
  std::vector<History> causal;
  History other;
  for (Length time : roles.lengths) {
    std::erase_if(time.axes, [&](InputAxis at) { return !subject.model.inputs[at.input].used; });
    if (time.axes.empty()) continue;
    History history = FindHistoryAlong(subject, time);
    const bool is_back = history.kind == Kind::kBack;
    if (is_back ? time.has_layers
                : history.timeline || (time.has_layers && subject.pairs.empty())) {
      return history;
    }
    ruled_out.axes = Union(ruled_out.axes, time.axes);
    if (history.kind == Kind::kNone) ruled_out.plain_axes = Union(ruled_out.plain_axes, time.axes);
    for (const Site& site : history.sites_along) ruled_out.sites.insert(site.name);
    if (is_back) {
      causal.push_back(std::move(history));
    } else if (other.finding.empty()) {
      other = std::move(history);
    }
  }
  const auto is_free = [&](const History& one) { return IsFree(subject.model, one.causal_axes); };
  if (causal.size() == 2 && is_free(causal[0]) == is_free(causal[1]) &&
      ArePaddedAlike(causal[0].sites_along, causal[1].sites_along)) {
    return {.finding = kImage};
  }
  if (!causal.empty()) return ChooseTime(subject.model, std::move(causal));
  History fixed = FindFixedHistory(subject, ruled_out, must_carry);
  return fixed.kind != Kind::kNone || other.finding.empty() ? fixed : other;
}

// What the model does, as the start of a refusal.
std::string Situation(const History& history, bool has_pairs) {
  if (has_pairs) {
    return absl::StrCat(history.finding,
                        " looks back in time, and the file's state does not hold its history");
  }
  constexpr char kNoInputs[] = ", and the file has no inputs for its state";
  switch (history.form) {
    case Form::kLastStep:
      return absl::StrCat("the model takes any number of steps and returns only the last. ",
                          history.finding, " looks back", kNoInputs);
    case Form::kOneStep:
      return absl::StrCat(history.finding, " runs one step in each call", kNoInputs);
    case Form::kBlock:
      return absl::StrCat("the model answers at each step of a fixed block. ", history.finding,
                          " looks back", kNoInputs);
    case Form::kAnySteps:
    case Form::kWindow:
      break;
  }
  return absl::StrCat(history.finding, " looks back", kNoInputs);
}

class Decider {
 public:
  Decider(const Subject& subject, const ModelOptions& options, History history)
      : subject_(subject),
        options_(options),
        history_(std::move(history)),
        must_carry_(options.state_mode == StateMode::kCarry),
        has_pairs_(!subject.pairs.empty()),
        as_the_file_(has_pairs_ ? CarryOnlyPairs() : CarryNone()) {}

  Carrying Run() const {
    if (history_.kind != Kind::kBack) return WithNoHistory();
    if (options_.state_mode == StateMode::kOnly) {
      return {.open_axes = history_.causal_axes,
              .obstacle = Mention(setting::kStateOnly) + " was given"};
    }
    if (!history_.obstacle.empty()) {
      Refuse(must_carry_ ? Mention(setting::kStateCarry) + " cannot be right: "
                         : "chunks would not add up to one long run: ",
             history_.obstacle, ". Pass ", as_the_file_, "; or ",
             history_.remedy.empty() ? "export one step with all of its state" : history_.remedy);
    }
    const std::string pins = SettingsThatPin();
    const std::string* left = NodeWithLeftOverStart();
    if (!must_carry_ && !IsPlainlyAStream()) {
      const std::string carry = absl::StrCat(Mention(setting::kStateCarry), pins);
      Refuse(Situation(history_, has_pairs_), ". Pass ",
             left == nullptr
                 ? carry + " to keep that from chunk to chunk"
                 : absl::StrCat(carry, " ", Mention(setting::kStartFromFile),
                                " to keep that from chunk to chunk from the file's start, or ",
                                carry, " ", Mention(setting::kStartFromZero), " from zeros"),
             ", or ", as_the_file_);
    }
    if (!pins.empty()) {
      Refuse(
          "input '", subject_.first.choice.decided.begin()->first,
          "' decides what the model computes, so it must not change while state is carried. Pass",
          pins, ", or ", as_the_file_);
    }
    if (left != nullptr) {
      Refuse(NodeText(*left),
             " starts from a value in the file, which may be learnt, or left by the exporter's "
             "trial run. Pass ",
             Mention(setting::kStartFromFile), " to start there, or ",
             Mention(setting::kStartFromZero));
    }
    return {.sites = history_.sites,
            .timeline = history_.timeline,
            .open_axes = history_.causal_axes,
            .form = history_.form};
  }

 private:
  Carrying WithNoHistory() const {
    const std::string why =
        history_.finding.empty() && !has_pairs_ ? kNothingToCarry : history_.finding;
    if (must_carry_ && (!has_pairs_ || history_.has_hidden_layers)) {
      Refuse(Mention(setting::kStateCarry), " cannot be right: ", why, ". Pass ", as_the_file_);
    }
    if (options_.state_mode == StateMode::kFind && !has_pairs_ &&
        history_.has_only_forward_layers) {
      Refuse("chunks would not add up to one long run: ", why,
             ", though the model's layers run forward. Pass ", CarryNone(),
             "; or export one step with all of its state");
    }
    return {.timeline = history_.timeline, .obstacle = why};
  }

  // State that starts from its initializer asks nothing of a caller, so the file is as if it had
  // none.
  bool IsPlainlyAStream() const {
    const auto is_optional = [&](const StatePair& pair) {
      return subject_.model.inputs[subject_.model.Find(pair.input).value()]
          .default_value.has_value();
    };
    return history_.form == Form::kAnySteps && history_.timeline &&
           std::ranges::all_of(subject_.pairs, is_optional);
  }

  // What is carried could differ for each value of an input that decides.
  std::string SettingsThatPin() const {
    std::string pins;
    if (has_pairs_ || !history_.timeline) return pins;
    for (const auto& [name, value] : subject_.first.choice.decided) {
      absl::StrAppend(&pins, " ", Mention(setting::kPinned, name, "VALUE"));
    }
    return pins;
  }

  const std::string* NodeWithLeftOverStart() const {
    if (history_.form != Form::kOneStep || options_.hidden_start != HiddenStart::kFind)
      return nullptr;
    for (const Site& site : subject_.first.program.sites) {
      if (history_.sites.contains(site.name) && !options_.initial.contains(site.name) &&
          StartsFromFile(subject_.model, subject_.first.program, site)) {
        return &site.node;
      }
    }
    return nullptr;
  }

  const Subject& subject_;
  const ModelOptions& options_;
  const History history_;
  const bool must_carry_;
  const bool has_pairs_;
  const std::string as_the_file_;
};

}  // namespace

Carrying DecideCarrying(const Subject& subject, const AxisRoles& roles,
                        const ModelOptions& options) {
  if (options.state_mode == StateMode::kNone)
    return {.obstacle = Mention(setting::kStateNone) + " was given"};
  History history = FindHistory(subject, roles, options.state_mode == StateMode::kCarry);
  return Decider(subject, options, std::move(history)).Run();
}

}  // namespace runnel

// FindHistoryAlong: tries the proof of cutting, and where that fails, asks which way the model
// looks.
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engine/analysis/axis_groups.h"
#include "engine/analysis/cut_proof.h"
#include "engine/analysis/dataflow.h"
#include "engine/analysis/grain.h"
#include "engine/analysis/history.h"
#include "engine/analysis/outlook.h"
#include "engine/analysis/sites.h"
#include "engine/wording.h"

namespace runnel {
namespace {

// Enough to see that an image network looks ahead, at a fraction of the cost of a proof.
constexpr int64_t kGrainsInGlance = 5;
constexpr int64_t kGrainsInFrames = 63;
constexpr int64_t kMostSlotsForFrames = int64_t{1} << 17;

// One length of the model, looked at.
struct View {
  Specialisation choice;
  Outlook outlook;
  std::string shared_scale;
  // A recurrent layer that meets the steps in reverse.
  std::string backward_layer;
  bool advances_state = false;
};

class AxisStudy {
 public:
  AxisStudy(const Subject& subject, const Length& time)
      : subject_(subject),
        model_(subject.model),
        program_(subject.first.program),
        time_(time),
        grain_(FindGrain(model_, subject.first.choice, time)) {
    if (grain_) {
      sites_ = grain_->sites;
    } else if (const std::optional<Probe> longer = model_.Try(time.responsive)) {
      for (const Site* site : SitesAlongTime(program_, longer->program)) sites_.push_back(*site);
    }
    // They may come from another probe, whose slots mean nothing in this one.
    std::erase_if(sites_,
                  [&](const Site& site) { return FindSite(program_, site.name) == nullptr; });
    for (Site& site : sites_) {
      const bool ragged = site.ragged;
      site = *FindSite(program_, site.name);
      site.ragged |= ragged;
    }
    has_layers_ = std::ranges::any_of(sites_, &IsLayer);
    Explain();
  }

  History Run() const {
    History history = Study();
    history.sites_along = sites_;
    return history;
  }

 private:
  History Study() const {
    if (const auto reverse = std::ranges::find_if(sites_, &Site::reverse);
        reverse != sites_.end()) {
      return Ahead(absl::StrCat(NodeText(reverse->node), " looks ahead: it runs backwards in time"),
                   View{.backward_layer = reverse->node});
    }
    if (!grain_) return Unproven({}, LookAt(time_.responsive));
    const int64_t grains = grain_->timeline.fewest_grains + GrainsToLookAt();
    if (!has_layers_ && subject_.pairs.empty()) {
      const View glance = LookAt(WithGrains(grains));
      if (glance.outlook.ahead || IsCentred(glance.outlook)) return Ahead("", glance);
      if (sites_.empty() && !glance.outlook.back) return {};
    }
    CutVerdict verdict;
    for (const std::set<std::string>& carried : Attempts()) {
      verdict = Prove(carried);
      if (verdict.kind == CutVerdict::Kind::kCuts) return Proven(carried, verdict.timeline);
    }
    const View view = LookAt(WithGrains(std::max(verdict.grains, grains)));
    if (verdict.node.empty()) verdict.node = view.outlook.back_node;
    return Unproven(verdict, view);
  }

  static bool IsLayer(const Site& site) { return site.kind <= Site::Kind::kLoop; }

  void Explain() const {
    model_.Note("Trying ", AxesText(model_, time_.axes), " as time.");
    if (!grain_) model_.Note("  Its layers and outputs do not grow evenly with it.");
    if (grain_ && GrainSteps() > 1)
      model_.Note("  It advances ", GrainSteps(), " steps at a time.");
    for (const Site& site : sites_) {
      model_.Note("  Along it lies ", site.name,
                  IsHidden(model_, program_, site) ? ", which the file does not expose."
                                                   : ", which starts from an input or from data.");
    }
  }

  Specialisation WithGrains(int64_t grains) const {
    return grain_->timeline.WithGrains(subject_.first.choice, grains);
  }

  // A mask may let each frame of steps see all of itself, and a short run is then one frame.
  int64_t GrainsToLookAt() const {
    const bool attends = std::ranges::any_of(program_.operations, [](const Operation& operation) {
      return std::holds_alternative<DataProduct>(operation.primitive);
    });
    return attends && SlotCount(program_) <= kMostSlotsForFrames ? kGrainsInFrames
                                                                 : kGrainsInGlance;
  }

  int64_t GrainSteps() const {
    int64_t steps = 0;
    if (!grain_) return steps;
    for (const auto& [input, time] : grain_->timeline.inputs)
      steps = std::max(steps, time.per_grain);
    return steps;
  }

  View LookAt(const Specialisation& choice) const {
    std::optional<Probe> probe = model_.Try(choice);
    if (!probe) probe = model_.Try(time_.responsive);
    const Reaches reaches(model_, probe.value().program, time_.axes);
    View view{
        .choice = probe->choice,
        .outlook = Look(*model_.graph, reaches, subject_.returned, GrainSteps()),
        .shared_scale = reaches.shared_scale(),
        .advances_state = !subject_.pairs.empty() && reaches.Advances(model_, subject_.pairs)};
    for (const Site& site : probe->program.sites) {
      if (IsRecurrent(site) && CourseOf(site, reaches) == Course::kBackward) {
        view.backward_layer = site.node;
      }
    }
    model_.Note("  Over ", reaches.steps(), " steps, its answers look ",
                view.outlook.ahead  ? "ahead."
                : view.outlook.back ? "only back."
                                    : "at no other steps.");
    return view;
  }

  // A window with a stride of 2 and one step of padding on each side never reads past its stride,
  // and yet was not meant to be causal.
  bool IsCentred(const Outlook& outlook) const {
    return !outlook.prompt && std::ranges::any_of(sites_, &Site::centred);
  }

  // The sets of sites worth a proof, the smallest first. Carrying a count of steps turns it into
  // data, which a shape could not then depend on.
  std::vector<std::set<std::string>> Attempts() const {
    std::vector<std::set<std::string>> attempts;
    if (!subject_.pairs.empty()) attempts.emplace_back();
    for (const bool with_counters : {false, true}) {
      std::set<std::string> names;
      for (const Site& site : sites_) {
        if (IsHidden(model_, program_, site) && (with_counters || !IsCounter(site)))
          names.insert(site.name);
      }
      if (attempts.empty() || attempts.back() != names) attempts.push_back(std::move(names));
    }
    return attempts;
  }

  CutVerdict Prove(const std::set<std::string>& carried) const {
    Specialiser streamed = model_;
    streamed.carried = carried;
    CutVerdict verdict = ProveCut(streamed, subject_.first.choice, grain_->timeline, subject_.pairs,
                                  program_.longest_trailing_pad);
    model_.Note("  With ", subject_.pairs.size(), " state pairs and ", carried.size(),
                " hidden values carried, three chunks ",
                verdict.kind == CutVerdict::Kind::kCuts
                    ? "compute what one long run does."
                    : absl::StrCat("part from one long run at ", NodeText(verdict.node), "."));
    return verdict;
  }

  History Proven(const std::set<std::string>& carried, const Timeline& timeline) const {
    if (carried.empty()) {
      if (subject_.pairs.empty()) return {};
      return {.timeline = timeline};
    }
    const auto is_carried = [&](const Site& site) { return carried.contains(site.name); };
    History history{
        .kind = History::Kind::kBack,
        .form = timeline.outputs.empty() ? History::Form::kLastStep : History::Form::kAnySteps,
        .finding = NodeText(std::ranges::find_if(sites_, is_carried)->node),
        .sites = carried,
        .timeline = timeline,
        .causal_axes = time_.axes};
    const auto incomplete = std::ranges::find_if(sites_, &Site::incomplete);
    history.obstacle = incomplete != sites_.end() ? WhyIncomplete(*incomplete) : UnevenChunk();
    return history;
  }

  // Why the one length that the model is to take cannot follow on from itself, if it cannot.
  std::string UnevenChunk() const {
    for (const auto& [index, time] : grain_->timeline.inputs) {
      const OpenInput& input = model_.inputs[index];
      const int64_t steps = input.allowed[time.axis];
      if (steps == kAnySize || steps % time.per_grain == 0) continue;
      return absl::StrCat("input '", input.name, "' has ", steps, " steps along axis ", time.axis,
                          "; expected a multiple of ", time.per_grain,
                          ", the model's stride in time");
    }
    return "";
  }

  bool IsFixed() const {
    return std::ranges::none_of(time_.axes, [&](InputAxis at) {
      return model_.inputs[at.input].allowed[at.axis] == kAnySize;
    });
  }

  std::vector<Site> HiddenSitesThatLookBack() const {
    std::vector<Site> hidden;
    std::ranges::copy_if(sites_, std::back_inserter(hidden), [&](const Site& site) {
      return IsHidden(model_, program_, site) && LooksOnlyBack(program_, site) && !IsCounter(site);
    });
    return hidden;
  }

  bool HasExposedLayer() const {
    return std::ranges::any_of(sites_, [&](const Site& site) {
      return IsLayer(site) && !IsHidden(model_, program_, site);
    });
  }

  History Ahead(std::string finding, const View& view) const {
    if (!view.backward_layer.empty()) {
      finding =
          absl::StrCat(NodeText(view.backward_layer), " looks ahead: it runs backwards in time");
    } else if (!view.outlook.ahead_node.empty() || finding.empty()) {
      const std::string& node =
          view.outlook.ahead_node.empty() ? view.outlook.back_node : view.outlook.ahead_node;
      finding = absl::StrCat(NodeText(node), " looks ahead: its result depends on later steps");
    }
    // Beside the model's own state, a layer that looks back still forgets, whatever mixes a chunk.
    const std::vector<Site> hidden = HiddenSitesThatLookBack();
    if (!subject_.pairs.empty() && HasExposedLayer() && !hidden.empty()) {
      History history = CarryUnproven(subject_, subject_.first.choice, {}, hidden);
      if (std::ranges::count(hidden, Site::Kind::kHistory, &Site::kind) > 0) {
        history.obstacle = finding;
      }
      return history;
    }
    return {.kind = History::Kind::kAhead,
            .finding = std::move(finding),
            .has_only_forward_layers = has_layers_ && view.backward_layer.empty(),
            .has_hidden_layers = std::ranges::any_of(sites_, [&](const Site& site) {
              return IsLayer(site) && IsHidden(model_, program_, site);
            })};
  }

  History Unproven(const CutVerdict& verdict, const View& view) const {
    if (!grain_ && has_layers_ && time_.axes.size() > 1 && subject_.pairs.empty()) {
      return UnknownRates();
    }
    if (view.outlook.ahead || !view.backward_layer.empty()) {
      return Ahead(verdict.node.empty()
                       ? ""
                       : absl::StrCat(NodeText(verdict.node), " looks ahead: it needs later steps"),
                   view);
    }
    if (!subject_.pairs.empty()) return BesideOwnState(verdict, view);
    if (!view.outlook.back && !has_layers_) return {};
    if (!view.shared_scale.empty()) return Quantised(view);
    if (std::ranges::any_of(sites_, &Site::ragged)) return Ragged();

    History history{.kind = History::Kind::kBack,
                    .finding = NodeText(view.outlook.back_node),
                    .causal_axes = time_.axes};
    history.obstacle = grain_ ? absl::StrCat(NodeText(verdict.node),
                                             " depends on where a chunk starts, in a way that "
                                             "cannot be carried")
                              : absl::StrCat(history.finding,
                                             " looks back, and the model does not advance evenly "
                                             "with time, so that cannot be carried");
    for (const Site& site : sites_) {
      if (!IsLayer(site) || site.initial.IsConstant() || site.initial.size() == 0) continue;
      if (const std::optional<InputElement> start = InputAt(program_, site.initial.slots()[0])) {
        const std::string pin =
            " " + Mention(setting::kPinned, program_.inputs[start->input].name, 0);
        if (history.remedy.empty()) history.remedy = "stream from a fixed start with";
        if (history.remedy.find(pin) == std::string::npos) history.remedy += pin;
      }
    }
    return history;
  }

  // Results may depend on a chunk's length by design, as when attention covers a cache and all of
  // the chunk so far. Then it is enough that no history is lost.
  History BesideOwnState(const CutVerdict& verdict, const View& view) const {
    History uncut{.finding =
                      absl::StrCat(NodeText(verdict.node), " depends on where a chunk starts")};
    // The axis is not time unless the state advances along it.
    if (!view.advances_state) return uncut;
    std::vector<Site> hidden;
    std::ranges::copy_if(sites_, std::back_inserter(hidden),
                         [&](const Site& site) { return IsHidden(model_, program_, site); });
    std::erase_if(hidden, IsCounter);
    History history = CarryUnproven(subject_, view.choice, {time_.axes}, hidden);
    if (history.kind == History::Kind::kNone) return uncut;
    if (history.obstacle.empty() && grain_) history.obstacle = UnevenChunk();
    if (GrainSteps() == 1) history.causal_axes = time_.axes;
    return history;
  }

  // Where the chunk is fixed, so is what each scale covers, and the state can be carried.
  History Quantised(const View& view) const {
    if (!IsFixed() || !grain_) {
      History history = Ahead(absl::StrCat(NodeText(view.shared_scale),
                                           " looks ahead: it quantises all of a chunk's steps with "
                                           "one scale"),
                              {});
      // The model was causal before it was quantised, with or without a recurrent layer.
      history.has_only_forward_layers = true;
      return history;
    }
    if (!std::ranges::all_of(sites_,
                             [&](const Site& site) { return IsHidden(model_, program_, site); })) {
      return {.kind = History::Kind::kBack,
              .finding = NodeText(view.outlook.back_node),
              .obstacle = "a layer starts from an input that no output renews"};
    }
    History history = CarryUnproven(subject_, view.choice, {time_.axes}, sites_);
    history.form = History::Form::kBlock;
    if (history.obstacle.empty()) history.obstacle = UnevenChunk();
    return history;
  }

  History Ragged() const {
    History history{.kind = History::Kind::kBack, .causal_axes = time_.axes};
    history.finding = absl::StrCat(NodeText(std::ranges::find_if(sites_, &Site::ragged)->node),
                                   ", which is told the length of each sequence,");
    for (const Site& site : sites_) {
      history.sites.insert(site.name);
      // Anything else along time would take in the padding behind the sequence.
      if (site.ragged && IsHidden(model_, program_, site)) continue;
      history.obstacle = absl::StrCat(history.finding, " lies beside ", NodeText(site.node),
                                      ", whose history cannot be carried");
    }
    return history;
  }

  History UnknownRates() const {
    return {.kind = History::Kind::kBack,
            .finding = NodeText(sites_.front().node),
            .obstacle = absl::StrCat("cannot tell how the lengths of inputs '",
                                     model_.inputs[time_.axes[0].input].name, "' and '",
                                     model_.inputs[time_.axes[1].input].name, "' go together"),
            .remedy = absl::StrCat("give each a ", Mention(setting::kShape),
                                   ", with lengths that cover the same time")};
  }

  const Subject& subject_;
  const Specialiser& model_;
  const Program& program_;
  const Length& time_;
  const std::optional<Grain> grain_;
  // Those along time, as they are in `program_`.
  std::vector<Site> sites_;
  bool has_layers_ = false;
};

}  // namespace

History FindHistoryAlong(const Subject& subject, const Length& time) {
  return AxisStudy(subject, time).Run();
}

}  // namespace runnel

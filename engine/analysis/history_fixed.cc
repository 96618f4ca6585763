// FindFixedHistory: looks for time in a model whose every call has the same number of steps.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engine/analysis/axis_groups.h"
#include "engine/analysis/history.h"
#include "engine/analysis/outlook.h"
#include "engine/analysis/sites.h"

namespace runnel {
namespace {

bool SlidesAWindow(const Node& node) {
  return node.op.ends_with("Conv") || node.op.ends_with("Pool");
}

// The nodes that slide a window, and those that prepare the input of one. A constant in front of
// any other value could as well be one more feature.
std::set<std::string> NodesAroundWindows(const Graph& graph) {
  std::map<ValueId, const Node*> producers;
  std::set<std::string> names;
  ForEachNode(graph.body, [&](const Node& node) {
    for (const ValueId id : node.outputs) producers[id] = &node;
    if (!SlidesAWindow(node)) return;
    static const std::set<std::string> kMoves = {"Transpose", "Reshape", "Squeeze", "Unsqueeze",
                                                 "Pad"};
    for (const Node* at = &node; names.insert(at->name).second;) {
      const auto source = producers.find(at->inputs.empty() ? kNoValue : at->inputs[0]);
      if (source == producers.end() || (at != &node && !kMoves.contains(at->op))) break;
      at = source->second;
    }
  });
  return names;
}

// Whether another layer goes on from where this one ends, as when a window is unrolled.
bool IsContinued(const Program& program, const Site& site) {
  if (site.last.IsConstant() || site.last.size() == 0) return false;
  return std::ranges::any_of(program.sites, [&](const Site& next) {
    return next.kind == Site::Kind::kCell && !next.initial.IsConstant() &&
           next.initial.slots() == site.last.slots();
  });
}

// Whether its only sites are centred windows, one of them along two axes. Then the last three axes
// of an input are channels, rows and columns, and following every pixel would show nothing else.
bool SeesImages(const Program& program) {
  const auto share_node = [](const Site& a, const Site& b) { return a.node == b.node; };
  return std::ranges::all_of(program.sites, &Site::centred) &&
         std::ranges::adjacent_find(program.sites, share_node) != program.sites.end();
}

// A fixed axis along which answers or layers run forward.
struct Block {
  InputAxis axis;
  Outlook outlook;
  std::vector<Site> sites;
  std::string backward_layer;
  bool advances_state = false;
  // A window reaches back, though perhaps so far that within one block it meets only padding.
  bool has_causal_window = false;

  bool LooksOnlyBack() const {
    const bool has_layer = std::ranges::any_of(sites, IsRecurrent);
    const bool is_centred = !outlook.prompt && std::ranges::any_of(sites, &Site::centred);
    const bool looks_back =
        outlook.back_at_once || (outlook.back && !sites.empty()) || has_causal_window;
    return outlook.answers_each_step && looks_back && !outlook.ahead && backward_layer.empty() &&
           (has_layer || !is_centred);
  }
};

class FixedStudy {
 public:
  FixedStudy(const Subject& subject, const RuledOut& ruled_out, bool must_carry)
      : subject_(subject),
        ruled_out_(ruled_out),
        model_(subject.model),
        program_(subject.first.program),
        windows_(NodesAroundWindows(*model_.graph)),
        must_carry_(must_carry) {}

  History Run() const {
    const std::vector<Site> steps = OneStepSites();
    const bool has_layer = std::ranges::any_of(steps, IsRecurrent);
    if (std::ranges::any_of(program_.sites, [&](const Site& site) {
          return site.extent == 1 && IsOpen(program_, site);
        })) {
      std::optional<History> history = OneStep(steps, has_layer);
      if (history) return *std::move(history);
    }
    return subject_.pairs.empty() ? BlockOrWindow() : BesideOwnState();
  }

 private:
  bool IsData(int input) const {
    const OpenInput& open = model_.inputs[input];
    return open.used && !subject_.first.choice.decided.contains(open.name) &&
           std::ranges::count(subject_.pairs, open.name, &StatePair::input) == 0;
  }

  bool IsOpen(const Program& program, const Site& site) const {
    return IsHidden(model_, program, site) && !ruled_out_.sites.contains(site.name);
  }

  // A guessed value, such as a number of trips, may be all that made a layer short.
  std::optional<Probe> WithOtherValues() const {
    Specialisation choice = subject_.first.choice;
    if (choice.decided.empty()) return std::nullopt;
    for (auto& [name, value] : choice.decided) {
      value = IsFloat(value.type())
                  ? Value::Floats(value.shape(), std::vector<float>(value.size(), 2), value.type())
                  : Value::Ints(value.shape(), std::vector<int64_t>(value.size(), 2), value.type());
    }
    return model_.Try(std::move(choice));
  }

  std::vector<Site> OneStepSites() const {
    const auto is_one_step = [&](const Program& program, const Site& site) {
      return site.extent == 1 && IsOpen(program, site) && LooksOnlyBack(program, site) &&
             !site.last.IsConstant() && !IsContinued(program, site) &&
             (site.kind != Site::Kind::kHistory || windows_.contains(site.node));
    };
    std::vector<Site> sites;
    std::ranges::copy_if(program_.sites, std::back_inserter(sites),
                         [&](const Site& site) { return is_one_step(program_, site); });
    if (const std::optional<Probe> other = sites.empty() ? std::nullopt : WithOtherValues()) {
      std::erase_if(sites, [&](const Site& site) {
        const Site* twin = FindSite(other->program, site.name);
        return twin != nullptr && !is_one_step(other->program, *twin);
      });
    }
    return sites;
  }

  // An exporter fixes an axis unless told not to, but the graph often takes any length. Then the
  // proof can be made all the same. Returns the axes of one step, or the longer ones, that do grow.
  std::vector<Length> Loosen(bool one_step) const {
    Specialiser loose = model_;
    loose.notes = nullptr;
    for (int input = 0; input < std::ssize(loose.inputs); ++input) {
      for (int64_t& size : loose.inputs[input].declared) {
        if (IsData(input) && (size == 1) == one_step) size = kAnySize;
      }
    }
    const AxisRoles roles = FindAxisRoles(loose, subject_.first, subject_.pairs);
    std::vector<Length> lengths = roles.lengths;
    std::erase_if(lengths, [&](const Length& length) {
      return std::ranges::all_of(length.axes,
                                 [&](InputAxis at) { return Contains(ruled_out_.axes, at); });
    });
    return lengths;
  }

  static bool Covers(const History& history, const std::vector<Site>& sites) {
    return std::ranges::all_of(sites, [&](const Site& site) {
      return !IsRecurrent(site) || history.sites.contains(site.name);
    });
  }

  std::optional<History> OneStep(const std::vector<Site>& sites, bool has_layer) const {
    const auto as_one_step = [](History history) {
      history.form = History::Form::kOneStep;
      return history;
    };
    for (const Length& time : Loosen(/*one_step=*/true)) {
      if (!time.has_layers && !time.has_sites) continue;
      History history = FindHistoryAlong(subject_, time);
      if (history.kind == History::Kind::kBack &&
          (!history.obstacle.empty() || Covers(history, sites))) {
        return as_one_step(std::move(history));
      }
      if (history.kind == History::Kind::kAhead && has_layer && time.has_layers &&
          subject_.pairs.empty()) {
        return as_one_step({.kind = History::Kind::kBack,
                            .finding = NodeText(sites.front().node),
                            .obstacle = history.finding});
      }
    }
    if (sites.empty()) return std::nullopt;
    // The step may be a hop of many samples, with layers in front that have history too.
    for (const Length& time : Loosen(/*one_step=*/false)) {
      if (!Lengthens(time, sites)) continue;
      History history = FindHistoryAlong(subject_, time);
      if (history.kind == History::Kind::kBack) return as_one_step(std::move(history));
    }
    std::vector<AxisGroup> axes;
    for (const Block& block : Blocks()) {
      if (has_layer ? !HasUnrolledHistory(block) : !block.LooksOnlyBack()) continue;
      if (!has_layer) return std::nullopt;
      axes.push_back({block.axis});
    }
    return as_one_step(CarryUnproven(subject_, subject_.first.choice, axes, sites));
  }

  // A block that looks back through no site cannot be a layer over frequency.
  static bool HasUnrolledHistory(const Block& block) {
    return block.LooksOnlyBack() && block.sites.empty();
  }

  bool Lengthens(const Length& time, const std::vector<Site>& sites) const {
    const std::optional<Probe> longer = model_.Try(time.responsive);
    return longer && std::ranges::any_of(sites, [&](const Site& site) {
             const Site* twin = FindSite(longer->program, site.name);
             return twin != nullptr && twin->extent > site.extent;
           });
  }

  Block BlockAlong(InputAxis axis) const {
    const Reaches reaches(model_, program_, {axis});
    Block block{.axis = axis, .outlook = Look(*model_.graph, reaches, subject_.returned, 0)};
    for (const Site& site : program_.sites) {
      if (site.kind == Site::Kind::kLoop && !IsRecurrent(site)) continue;
      const Course course = CourseOf(site, reaches);
      if (course == Course::kForward) {
        block.sites.push_back(site);
        block.has_causal_window |= !site.centred && windows_.contains(site.node);
      }
      if (course == Course::kBackward && IsRecurrent(site)) block.backward_layer = site.node;
    }
    block.advances_state = !subject_.pairs.empty() && !block.outlook.ahead &&
                           (block.outlook.back || block.has_causal_window) &&
                           reaches.Advances(model_, subject_.pairs);
    model_.Note("Along ", AxesText(model_, {axis}), ", which is fixed, ",
                !block.outlook.answers_each_step ? "no output follows the steps."
                : block.LooksOnlyBack()          ? "answers look only back."
                : block.outlook.ahead            ? "answers look ahead."
                                                 : "answers do not look back as a stream's would.");
    return block;
  }

  std::vector<Block> Blocks() const {
    std::vector<Block> blocks;
    for (int input = 0; input < std::ssize(model_.inputs); ++input) {
      const Shape& declared = model_.inputs[input].declared;
      const int64_t axes =
          std::ssize(declared) - (declared.size() > 3 && SeesImages(program_) ? 3 : 0);
      for (int axis = 0; axis < axes && IsData(input); ++axis) {
        const InputAxis at{input, axis};
        if (subject_.first.choice.size(at) > 1 && !Contains(ruled_out_.axes, at)) {
          blocks.push_back(BlockAlong(at));
        }
      }
    }
    return blocks;
  }

  bool HasSeveralAnswers() const {
    return std::ranges::any_of(subject_.returned, [&](const std::string& name) {
      return FindPort(program_.outputs, name)->slots.size() > 1;
    });
  }

  // Whether the block's input has a free axis that is no batch, and so is time. A batch comes
  // first, or second behind the steps.
  bool LiesAcrossTime(const Block& block) const {
    return std::ranges::any_of(ruled_out_.plain_axes, [&](InputAxis at) {
      const std::string symbol = absl::AsciiStrToLower(model_.symbol(at));
      const bool says_time =
          symbol == "t" || absl::StrContains(symbol, "time") || absl::StrContains(symbol, "frame");
      return at.input == block.axis.input &&
             (says_time || at.axis > (block.axis.axis == 0 ? 1 : 0));
    });
  }

  History BlockOrWindow() const {
    const auto layer = std::ranges::find_if(program_.sites, IsRecurrent);
    const bool has_layer = layer != program_.sites.end();
    std::vector<Block> blocks =
        must_carry_ || HasSeveralAnswers() ? Blocks() : std::vector<Block>();
    if (std::erase_if(blocks, [&](const Block& block) { return LiesAcrossTime(block); }) > 0 &&
        blocks.empty()) {
      return {};
    }
    History::Form form = History::Form::kBlock;
    if (std::ranges::any_of(blocks, &Block::LooksOnlyBack)) {
      std::erase_if(blocks, [](const Block& block) { return !block.LooksOnlyBack(); });
      if (blocks.size() == 2 && ArePaddedAlike(blocks[0].sites, blocks[1].sites))
        return {.finding = kImage};
    } else if (must_carry_) {
      form = History::Form::kWindow;
      std::erase_if(blocks, [&](const Block& block) {
        return block.backward_layer.empty() &&
               (has_layer ? std::ranges::none_of(block.sites, IsRecurrent) : block.sites.empty());
      });
    } else {
      blocks.clear();
    }
    if (blocks.empty()) {
      if (!has_layer) return {};
      return {.finding = absl::StrCat(NodeText(layer->node), " runs over a fixed window")};
    }
    History history = Carry(blocks);
    history.form = form;
    return history;
  }

  // `blocks` are the axes that may be time.
  History Carry(const std::vector<Block>& blocks) const {
    const Block& main = *std::ranges::max_element(blocks, {}, [](const Block& block) {
      return std::ranges::any_of(block.sites, IsRecurrent);
    });
    for (const Length& time : Loosen(/*one_step=*/false)) {
      if (!Contains(time.axes, main.axis)) continue;
      History history = FindHistoryAlong(subject_, time);
      if (history.timeline || history.kind == History::Kind::kAhead) {
        if (history.kind == History::Kind::kAhead && main.LooksOnlyBack()) break;
        return history;
      }
    }
    if (!main.backward_layer.empty()) {
      return {.kind = History::Kind::kAhead,
              .finding = absl::StrCat(NodeText(main.backward_layer),
                                      " looks ahead: it runs backwards in time")};
    }
    if (main.outlook.ahead) {
      return {.kind = History::Kind::kAhead,
              .finding = absl::StrCat(NodeText(main.outlook.ahead_node),
                                      " looks ahead: its result depends on later steps")};
    }
    std::vector<Site> hidden;
    std::vector<AxisGroup> axes;
    const int64_t steps = subject_.first.choice.size(main.axis);
    for (const Block& block : blocks) {
      // Other inputs of the same length run beside the main one.
      if (&block != &main && (block.axis.input == main.axis.input ||
                              subject_.first.choice.size(block.axis) != steps)) {
        continue;
      }
      axes.push_back({block.axis});
      std::ranges::copy_if(block.sites, std::back_inserter(hidden),
                           [&](const Site& site) { return IsHidden(model_, program_, site); });
    }
    History history = CarryUnproven(subject_, subject_.first.choice, axes, hidden);
    if (history.kind == History::Kind::kNone && subject_.pairs.empty()) {
      return {.kind = History::Kind::kBack,
              .finding = NodeText(main.outlook.back_node),
              .obstacle = absl::StrCat(NodeText(main.outlook.back_node),
                                       " reaches across a chunk in a way that cannot be carried")};
    }
    return history;
  }

  History BesideOwnState() const {
    const auto looks_back = [&](const Site& site) {
      return IsOpen(program_, site) && LooksOnlyBack(program_, site) && site.extent > 1;
    };
    const bool has_hidden_sites = std::ranges::any_of(program_.sites, looks_back);
    if (has_hidden_sites) {
      for (const Length& time : Loosen(/*one_step=*/false)) {
        if (!time.has_layers && !time.has_sites) continue;
        History history = FindHistoryAlong(subject_, time);
        if (history.kind != History::Kind::kBack) continue;
        history.form = History::Form::kBlock;
        return history;
      }
    }
    for (const Block& block : Blocks()) {
      const auto is_exposed = [&](const Site& site) {
        return IsRecurrent(site) && !IsHidden(model_, program_, site);
      };
      const bool is_causal = block.advances_state && block.backward_layer.empty();
      if (!is_causal && std::ranges::none_of(block.sites, is_exposed)) continue;
      std::vector<Site> hidden;
      std::ranges::copy_if(block.sites, std::back_inserter(hidden), [&](const Site& site) {
        return is_causal ? IsHidden(model_, program_, site) : looks_back(site);
      });
      std::vector<AxisGroup> axes;
      if (is_causal) axes.push_back({block.axis});
      if (axes.empty() && hidden.empty()) continue;
      History history = CarryUnproven(subject_, subject_.first.choice, axes, hidden);
      history.form = History::Form::kBlock;
      if (history.kind == History::Kind::kBack) return history;
    }
    return {};
  }

  const Subject& subject_;
  const RuledOut& ruled_out_;
  const Specialiser& model_;
  const Program& program_;
  const std::set<std::string> windows_;
  const bool must_carry_;
};

}  // namespace

History FindFixedHistory(const Subject& subject, const RuledOut& ruled_out, bool must_carry) {
  return FixedStudy(subject, ruled_out, must_carry).Run();
}

}  // namespace runnel

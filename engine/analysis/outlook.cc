#include "engine/analysis/outlook.h"

#include <optional>
#include <set>

#include "engine/analysis/sites.h"

namespace runnel {
namespace {

// The reach of each position along one axis of an output.
std::vector<Reach> ReachesAlong(const Reaches& reaches, const Port& output, size_t axis) {
  std::vector<Reach> positions(output.shape[axis]);
  const int64_t inner = ElementCount(std::span(output.shape).subspan(axis + 1));
  for (int64_t i = 0; i < output.slots.size(); ++i) {
    positions[i / inner % output.shape[axis]].Include(reaches[output.slots[i]]);
  }
  return positions;
}

// An answer is ready at the end of the frame that its share of the steps ends in.
int64_t LastOwnStep(int64_t answer, int64_t count, int64_t steps, int64_t frame) {
  return (((answer + 1) * steps - 1) / count / frame + 1) * frame - 1;
}

// The steps in a frame, as the first answer shows, if all answers keep to such frames. Else 1.
int64_t FrameOf(const std::vector<Reach>& answers, int64_t steps) {
  const int64_t frame = answers.front().latest + 1;
  if (frame < 2 || 2 * frame > steps) return 1;
  for (int64_t i = 0; i < std::ssize(answers); ++i) {
    if (answers[i].latest > LastOwnStep(i, std::ssize(answers), steps, frame)) return 1;
  }
  return frame;
}

Outlook LookAlong(const std::vector<Reach>& answers, int64_t steps, bool mixes) {
  const int64_t count = std::ssize(answers);
  // Otherwise steps are lost or gained at an edge, which is right only if a stride rounds up.
  const bool is_even =
      count % steps == 0 || steps % count == 0 || (count < steps && answers.front().latest == 0);
  const int64_t frame = FrameOf(answers, steps);
  Outlook outlook{.answers_each_step = true, .ahead = !is_even};
  int64_t second = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Reach& answer = answers[i];
    const int64_t first = i * steps / count / frame * frame;
    if (second == 0) second = first;
    outlook.ahead |= answer.latest > LastOwnStep(i, count, steps, frame);
    outlook.prompt &= answer.latest <= i * steps / count;
    // Keeping some steps and dropping others moves them too, but is no delay.
    if (answer.earliest >= first || (!mixes && count != steps)) continue;
    outlook.back = true;
    outlook.back_at_once |= first == second && answer.latest >= first;
  }
  // Two answers, of which one reads half of the input and the other all, are likelier two features.
  outlook.back_at_once &= outlook.prompt || 3 * second <= steps;
  return outlook;
}

// By the axis that suits best, as an attention map has two. Nothing if no axis follows time.
std::optional<Outlook> LookAt(const Reaches& reaches, const Port& output) {
  std::optional<Outlook> best;
  for (size_t axis = 0; axis < output.shape.size() && (!best || best->ahead); ++axis) {
    if (output.shape[axis] < 2) continue;
    const std::vector<Reach> answers = ReachesAlong(reaches, output, axis);
    const int32_t latest = std::ranges::max(answers, {}, &Reach::latest).latest;
    const auto is_earlier = [&](const Reach& one) { return one.HasSteps() && one.latest < latest; };
    if (std::ranges::none_of(answers, is_earlier)) continue;
    best = LookAlong(answers, reaches.steps(), !reaches.mixings().empty());
  }
  return best;
}

// Whether the operation has no result until later steps have come. With no grain to tell waiting
// from a stride, only one that takes in all of time counts.
bool Waits(const Mixing& mixing, int64_t steps, int64_t grain) {
  if (grain > 0) return mixing.first_result >= grain;
  return mixing.first_result == steps - 1 && 2 * mixing.first_operand + 2 < steps;
}

}  // namespace

Outlook Look(const Graph& graph, const Reaches& reaches, const std::vector<std::string>& outputs,
             int64_t grain) {
  Outlook outlook;
  bool has_last_answer = false;
  for (const std::string& name : outputs) {
    const Port& output = *FindPort(reaches.program().outputs, name);
    const std::optional<Outlook> own = LookAt(reaches, output);
    if (!own) {
      has_last_answer |= reaches.Of(output.slots).HasSteps();
      continue;
    }
    outlook.answers_each_step = true;
    outlook.ahead |= own->ahead;
    outlook.back |= own->back;
    outlook.back_at_once |= own->back_at_once;
    outlook.prompt &= own->prompt;
  }
  // An output with no time is as of the last step, unless something on its way waits.
  const std::set<std::string> stepwise = StepwiseNodes(graph, reaches.program().sites);
  for (const Mixing& mixing : reaches.mixings()) {
    const std::string& node = mixing.operation->node;
    if (stepwise.contains(node) || !Waits(mixing, reaches.steps(), grain)) {
      if (outlook.back_node.empty()) outlook.back_node = node;
      outlook.back |= has_last_answer;
    } else {
      if (outlook.ahead_node.empty()) outlook.ahead_node = node;
      outlook.ahead |= has_last_answer;
    }
  }
  return outlook;
}

Course CourseOf(const Site& site, const Reaches& reaches) {
  const Reach first = reaches.Of(site.first);
  const Reach last = reaches.Of(site.last);
  if (first.HasSteps() && last.earliest < first.earliest) return Course::kBackward;
  return first.latest < last.latest && site.extent > 1 ? Course::kForward : Course::kAcross;
}

}  // namespace runnel

#include "engine/ops/history.h"

#include <algorithm>

#include "engine/algebra/movement.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

std::string StateOf(const Op& op) { return op.Get<std::string>("state"); }

bool IsState(const Op& mark, const Expr& start) {
  return start.IsConstant() && IsFloat(start.type()) &&
         (!mark.Flag("if_zero") || (start.rank() >= 2 && start.size() > 1 && IsAll(start, 0)));
}

// How many steps a Slice drops from the end of `axis`, if it does nothing else.
std::optional<int64_t> DroppedSteps(const Op& slice, int axis) {
  const Expr x = slice.Input(0);
  for (int input = 1; input < slice.input_count(); ++input) {
    if (slice.Has(input) && !slice.Input(input).IsConstant()) return std::nullopt;
  }
  const std::vector<int64_t> starts = slice.IntsFrom("starts", 1).value();
  const std::vector<int64_t> ends = slice.IntsFrom("ends", 2).value();
  const Axes axes =
      CheckAxes(slice.IntsFrom("axes", 3).value_or(Iota(0, std::ssize(starts))), x.rank());
  std::optional<int64_t> dropped;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (starts[i] != 0 || (slice.Has(4) && slice.KnownInts(4)[i] != 1)) return std::nullopt;
    if (axes[i] != axis && ends[i] < x.dim(axes[i])) return std::nullopt;
    if (axes[i] == axis && ends[i] > -INT32_MAX) {
      dropped = ends[i] < 0 ? -ends[i] : x.dim(axis) - ends[i];
    }
  }
  return dropped;
}

}  // namespace

bool StartsState(const Op& op) { return IsState(op, op.Input(0)); }

Outputs LowerStateStart(const Op& op) {
  const Expr start = op.Input(0);
  if (!StartsState(op)) return start;
  return op.Wrap(op.builder().Resume({.name = StateOf(op),
                                      .kind = Site::Kind::kCell,
                                      .extent = 1,
                                      .incomplete = op.Flag("incomplete"),
                                      .initial = start}));
}

Outputs LowerStateEnd(const Op& op) {
  const Expr last = op.Input(0);
  const Expr start = op.Input(1);
  // State that is carried is no longer a constant.
  if (start.IsConstant() && !IsState(op, start)) return last;
  // Zeros of another rank, as in a scale for each channel, were no state after all.
  const bool is_state = !op.Flag("if_zero") || start.rank() == last.rank();
  if (Site* site = op.builder().SuspendByName(StateOf(op), last, is_state)) {
    site->incomplete |= start.size() != last.size();
  }
  return last;
}

std::optional<Expr> Delay(const Op& op, int input, const Expr& front, int axis) {
  const Node* producer = op.walk().ProducerOf(op.node().inputs[input]);
  if (producer == nullptr || producer->op != "Slice") return std::nullopt;
  const Op slice(op.walk(), *producer);
  const Expr x = slice.Input(0);
  const std::optional<int64_t> held = DroppedSteps(slice, axis);
  if (!held || *held <= 0 || x.IsConstant() || front.size() == 0) return std::nullopt;
  const int64_t steps = x.dim(axis);
  // With fewer steps than it holds back, the file's own result has the wrong length.
  if (steps < *held && op.walk().purpose() == Purpose::kAsFile) return std::nullopt;
  Expr history = front;
  if (front.dim(axis) != *held) {
    // As zeros_like(x[:k]) is, when x is shorter than that.
    if (front.dim(axis) != steps || steps > *held || !IsAll(front, 0)) return std::nullopt;
    Shape shape = front.shape();
    shape[axis] = *held;
    history = front.ZerosOf(shape);
  }
  return op.Wrap(Prepend(op.builder(), history, x, axis)).Slice(axis, 0, steps);
}

}  // namespace runnel

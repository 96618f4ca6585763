// Operators that move, repeat or pad elements by a rule that is known while compiling.
#include <algorithm>
#include <functional>

#include "engine/algebra/movement.h"
#include "engine/ops/families.h"
#include "engine/ops/history.h"
#include "engine/ops/moving_slice.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

// Exporters write a larger bound for "to the end".
constexpr int64_t kLongestCap = int64_t{1} << 20;

Expr SliceAxis(const Expr& x, int axis, int64_t start, int64_t end, int64_t step) {
  if (step == 0) Refuse("a step is zero");
  const int64_t size = x.dim(axis);
  if (size == 0) return x;
  step = std::clamp(step, -size, size);
  if (start < -size && start > -kLongestCap) x.builder().NoteCap({-start, size});
  if (end > size && end < kLongestCap) x.builder().NoteCap({end, size});
  if (start < 0) start += size;
  if (end < 0) end += size;
  start = std::clamp<int64_t>(start, 0, step > 0 ? size : size - 1);
  end = step > 0 ? std::clamp<int64_t>(end, 0, size) : std::clamp<int64_t>(end, -1, size - 1);
  const int64_t count = (end - start + step - (step > 0 ? 1 : -1)) / step;
  return count > 0 ? x.Slice(axis, start, count, step) : x.Slice(axis, 0, 0);
}

// Where position `i`, which may lie outside [0, size), takes its element from.
int64_t Source(std::string_view mode, int64_t i, int64_t size) {
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(i, 0, size - 1);
  const int64_t period = mode == "wrap" ? size : 2 * size - 2;
  const int64_t phase = (i % period + period) % period;
  return phase < size ? phase : period - phase;
}

Expr PadFromItself(const Op& op, const Expr& x, std::string_view mode, int axis, int64_t before,
                   int64_t after) {
  Expr kept = x.Pad(axis, std::min<int64_t>(before, 0), std::min<int64_t>(after, 0), x.Like(0));
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  if (before + after == 0) return kept;
  const int64_t size = kept.dim(axis);
  if (size == 0) Refuse("an empty axis can be padded only with a constant");
  x.builder().Reserve({before + size + after});
  x.builder().NoteTrailingPad(after);
  std::vector<int64_t> positions = Iota(-before, size + after);
  for (int64_t& position : positions) position = Source(mode, position, size);
  Expr padded = kept.Take(axis, positions);
  if (op.walk().purpose() != Purpose::kTrial || before == 0 || x.IsConstant()) return padded;
  const Expr front = kept.ZerosOf(padded.Slice(axis, 0, before).shape());
  const Expr joined = op.Wrap(
      Prepend(op.builder(), front, kept, axis, {.centred = after >= before, .incomplete = true}));
  return Concat({joined, padded.Slice(axis, before + size, after)}, axis);
}

}  // namespace

Outputs LowerTranspose(const Op& op) {
  const Expr x = op.Input(0);
  Axes reversed = Iota(0, x.rank());
  std::reverse(reversed.begin(), reversed.end());
  return x.Transpose(CheckAxes(op.Ints("perm", reversed), x.rank()));
}

Outputs LowerSlice(const Op& op) {
  Expr x = op.Input(0);
  const auto bounds = [&](const char* name, int index) {
    const auto* stated = op.Find<std::vector<int64_t>>(name);
    if (stated == nullptr && !op.Has(index)) Refuse("it needs both starts and ends");
    return stated != nullptr ? op.Wrap(Value::Ints({std::ssize(*stated)}, *stated))
                             : op.Input(index).Flatten();
  };
  const Expr starts = bounds("starts", 1);
  const Expr ends = bounds("ends", 2);
  const int64_t count = starts.size();
  const Axes axes = CheckAxes(op.IntsFrom("axes", 3).value_or(Iota(0, count)), x.rank());
  const auto steps = op.Has(4) ? op.KnownInts(4) : std::vector<int64_t>(count, 1);
  if (ends.size() != count || std::ssize(axes) != count || std::ssize(steps) != count) {
    Refuse("its starts, ends, axes and steps differ in length");
  }
  for (int64_t i = 0; i < count; ++i) {
    const Expr start = starts.At(0, i);
    const Expr end = ends.At(0, i);
    const std::optional<int64_t> first = KnownDistance(start.Like(0), start);
    const std::optional<int64_t> last = KnownDistance(end.Like(0), end);
    if (first && last) {
      x = SliceAxis(x, axes[i], *first, *last, steps[i]);
    } else if (std::optional<Expr> moving = MovingSlice(x, axes[i], start, end, steps[i])) {
      x = *std::move(moving);
    } else {
      op.Known(first ? 2 : 1);  // Asks for the input's value, or refuses.
    }
  }
  return x;
}

Sequence SplitBySizes(const Expr& x, int axis, const std::vector<int64_t>& sizes) {
  ReserveExprs(x.builder(), std::ssize(sizes));
  Sequence parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(
        x.Slice(axis, start, CheckRange("a part's size", size, 0, x.dim(axis) - start)));
    start += size;
  }
  if (start != x.dim(axis)) Refuse("the parts add up to ", start, "; expected ", x.dim(axis));
  return parts;
}

Outputs LowerSplit(const Op& op) {
  const Expr x = op.Input(0);
  const int axis = x.Axis(op.Int("axis", 0));
  const int64_t count = CheckRange("the number of outputs", op.output_count(), 1);
  CheckRange("num_outputs", op.Int("num_outputs", count), count, count);
  std::vector<int64_t> sizes = op.IntsFrom("split", 1).value_or(std::vector<int64_t>{});
  if (sizes.empty()) {
    const int64_t each = (x.dim(axis) + count - 1) / count;
    for (int64_t i = 0; i < count; ++i) {
      sizes.push_back(std::clamp<int64_t>(x.dim(axis) - i * each, 0, each));
    }
  }
  const Sequence parts = SplitBySizes(x, axis, sizes);
  return Outputs(std::vector<Item>(parts.begin(), parts.end()));
}

Outputs LowerConcat(const Op& op) {
  std::vector<Expr> parts = op.Inputs();
  if (parts.size() == 2 && parts[0].IsConstant() && parts[0].rank() == parts[1].rank()) {
    std::optional<Expr> delayed = Delay(op, 1, parts[0], parts[0].Axis(op.Int("axis")));
    if (delayed) return *std::move(delayed);
  }
  // PyTorch lets a plain empty vector join tensors of any rank.
  const auto is_blank = [](const Expr& part) { return part.shape() == Shape{0}; };
  if (!std::all_of(parts.begin(), parts.end(), is_blank)) std::erase_if(parts, is_blank);
  const int axis = parts[0].Axis(op.Int("axis"));
  const auto is_data = [](const Expr& part) { return !part.IsConstant(); };
  const auto first_data = std::find_if(parts.begin(), parts.end(), is_data);
  if (first_data == parts.end()) return Concat(parts, axis);

  int64_t behind = 0;
  for (auto part = parts.rbegin(); part->IsConstant(); ++part) behind += part->dim(axis);
  op.builder().NoteTrailingPad(behind);
  const Expr rest = Concat({first_data, parts.end()}, axis);
  if (first_data == parts.begin()) return rest;
  return op.Wrap(Prepend(op.builder(), Concat({parts.begin(), first_data}, axis), rest, axis,
                         {.centred = behind > 0}));
}

Outputs LowerPad(const Op& op) {
  Expr x = op.Input(0);
  const std::string_view mode = op.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Axes axes = op.Has(3) ? CheckAxes(op.KnownInts(3), x.rank()) : Iota(0, x.rank());
  const std::vector<int64_t> pads = op.IntsFrom("pads", 1).value_or(std::vector<int64_t>{});
  if (pads.size() != 2 * axes.size()) {
    Refuse("it has ", pads.size(), " pads; expected ", 2 * axes.size());
  }
  const bool has_fill = op.Has(2) && op.Input(2).size() > 0;
  const Expr fill = has_fill ? op.Input(2).Reshape({}) : x.Like(op.Float("value", 0));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = CheckRange("a pad", pads[i], -INT32_MAX);
    const int64_t after = CheckRange("a pad", pads[axes.size() + i], -INT32_MAX);
    const auto is_zero = [](int64_t pad) { return pad == 0; };
    if (mode == "constant" && before > 0 &&
        std::ranges::count_if(pads, std::not_fn(is_zero)) == 1) {
      Shape shape = x.shape();
      shape[axes[i]] = before;
      const Expr front = fill.Cast(x.type()).Expand(shape);
      const auto delayed = front.IsConstant() ? Delay(op, 0, front, axes[i]) : std::nullopt;
      if (delayed) return *delayed;
    }
    x = mode == "constant" ? x.Pad(axes[i], before, after, fill)
                           : PadFromItself(op, x, mode, axes[i], before, after);
  }
  return x;
}

Outputs LowerExpand(const Op& op) {
  const Expr x = op.Input(0);
  return x.Expand(BroadcastShapes(x.shape(), op.KnownInts(1)));
}

Outputs LowerTile(const Op& op) {
  Expr x = op.Input(0);
  const std::vector<int64_t> repeats = op.KnownInts(1);
  CheckRange("the number of repeats", repeats.size(), x.rank(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    Shape spread = x.shape();
    spread.insert(spread.begin() + axis, CheckRange("a repeat", repeats[axis], 0));
    Shape tiled = x.shape();
    tiled[axis] *= repeats[axis];
    x = x.Unsqueeze(axis).Expand(spread).Reshape(tiled);
  }
  return x;
}

Outputs LowerTrilu(const Op& op) {
  const Expr x = op.Input(0);
  const Expr diagonal = x.Positions(x.Axis(-1)) - x.Positions(x.Axis(-2));
  const Expr k = op.Has(1) ? op.Input(1).Reshape({}) : diagonal.Like(0);
  return Where(op.Flag("upper", true) ? LessOrEqual(k, diagonal) : LessOrEqual(diagonal, k), x, 0);
}

Outputs LowerDepthToSpace(const Op& op) {
  const Expr x = op.Input(0, 4);
  const int64_t block = CheckRange("blocksize", op.Int("blocksize"), 1, INT16_MAX);
  const int64_t channels = x.dim(1) / (block * block);
  const Expr moved = op.Choice("mode", {"DCR", "CRD"}) == "DCR"
                         ? x.Reshape({x.dim(0), block, block, channels, x.dim(2), x.dim(3)})
                               .Transpose({0, 3, 4, 1, 5, 2})
                         : x.Reshape({x.dim(0), channels, block, block, x.dim(2), x.dim(3)})
                               .Transpose({0, 1, 4, 2, 5, 3});
  return moved.Reshape({x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
}

Outputs LowerSpaceToDepth(const Op& op) {
  const Expr x = op.Input(0, 4);
  const int64_t block = CheckRange("blocksize", op.Int("blocksize"), 1, INT16_MAX);
  const int64_t height = x.dim(2) / block;
  const int64_t width = x.dim(3) / block;
  const bool depth_first = op.Choice("mode", {"DCR", "CRD"}) == "DCR";
  return x.Reshape({x.dim(0), x.dim(1), height, block, width, block})
      .Transpose(depth_first ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4})
      .Reshape({x.dim(0), x.dim(1) * block * block, height, width});
}

}  // namespace runnel

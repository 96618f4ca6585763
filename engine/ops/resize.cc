// Resize and Upsample, one axis at a time: each output is a weighted sum of a few inputs.
#include <algorithm>
#include <cmath>

#include "engine/graph/limits.h"
#include "engine/ops/families.h"
#include "engine/ops/fraction.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

struct Stretch {
  int axis;
  int64_t from;
  int64_t to;
  double scale;
  // The output's length before it was rounded to `to`.
  double exact;
  // The part of the input that tf_crop_and_resize reads.
  float start = 0;
  float end = 1;
};

std::string_view Mode(const Op& op) {
  return op.Choice("mode", {"nearest", "linear", "bilinear", "cubic"});
}

std::string_view Transformation(const Op& op) {
  if (op.node().op == "Upsample" || op.opset() < 11) return "asymmetric";
  return op.Choice("coordinate_transformation_mode",
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

// Where in the input the output's position `i` lies. Its rounding decides which element is nearest,
// so it is worked out in float32 and in the order that the model's framework takes: PyTorch and
// TensorFlow multiply by a step where ONNX Runtime divides by the scale.
float Source(std::string_view mode, Exporter exporter, const Stretch& s, float i) {
  const auto unscale = [&](float position) {
    return exporter == Exporter::kOther ? position / static_cast<float>(s.scale)
                                        : position * static_cast<float>(1 / s.scale);
  };
  const auto last_in = static_cast<float>(s.from - 1);
  const auto last_out = static_cast<float>(s.to - 1);
  if (mode == "asymmetric") return unscale(i);
  if (mode == "align_corners") return s.to == 1 ? 0 : i * last_in / last_out;
  if (mode == "tf_crop_and_resize") {
    if (s.to == 1) return (s.start + s.end) / 2 * last_in;
    return s.start * last_in + i * (s.end - s.start) * last_in / last_out;
  }
  if (mode == "half_pixel_symmetric") {
    const float offset = s.from / 2.0F * (1 - s.to / (static_cast<float>(s.scale) * s.from));
    return static_cast<float>(offset + (i + 0.5) / static_cast<float>(s.scale) - 0.5);
  }
  const float centre = unscale(i + 0.5F);
  if (mode == "tf_half_pixel_for_nn") return centre;
  return mode == "pytorch_half_pixel" && s.to == 1 ? 0 : centre - 0.5F;
}

double Nearest(const Op& op, const Stretch& stretch, double source) {
  if (op.node().op == "Upsample" || op.opset() < 11) {
    return stretch.scale < 1 ? std::ceil(source) : std::floor(source);
  }
  const auto mode =
      op.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  if (mode == "floor") return std::floor(source);
  if (mode == "ceil") return std::ceil(source);
  // ONNX Runtime takes what is this close to a half for a tie.
  const double half = op.walk().exporter() == Exporter::kOther ? 0.5 + 1e-6 : 0.5;
  return mode == "round_prefer_ceil" ? std::floor(source + half) : std::ceil(source - half);
}

// Keys's kernel.
double CubicWeight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

int64_t Inside(const Stretch& stretch, double position) {
  return position > 0 ? static_cast<int64_t>(std::min<double>(position, stretch.from - 1)) : 0;
}

Expr Interpolate(const Op& op, const Expr& x, const Stretch& stretch,
                 const std::vector<double>& sources, bool cubic) {
  const double squeeze = op.Flag("antialias") ? std::min(stretch.scale, 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil(std::min((cubic ? 2 : 1) / squeeze, 0x1p31)));
  const float a = op.Float("cubic_coeff_a", -0.75F);
  const bool exclude_outside = op.Flag("exclude_outside");
  std::vector<int64_t> positions;
  std::vector<float> weights;
  weights.reserve(op.builder().Reserve({stretch.to, 2 * reach}));
  for (const double source : sources) {
    for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
      const double position = std::floor(source) + tap;
      const double distance = std::abs(position - source) * squeeze;
      const double weight = cubic ? CubicWeight(distance, a) : std::max(1 - distance, 0.0);
      positions.push_back(Inside(stretch, position));
      weights.push_back(exclude_outside && positions.back() != position ? 0 : weight);
    }
  }
  Shape taps(x.rank() - stretch.axis + 1, 1);
  taps[0] = stretch.to;
  taps[1] = 2 * reach;
  const Expr raw = op.Wrap(Value::Floats(taps, weights));
  Shape shape = x.shape();
  shape[stretch.axis] = 2 * reach;
  shape.insert(shape.begin() + stretch.axis, stretch.to);
  const Expr terms = x.Take(stretch.axis, positions).Reshape(shape) * (raw / raw.Sum({1}));
  return terms.Sum({stretch.axis + 1}).Squeeze(stretch.axis + 1);
}

Expr ResizeAxis(const Op& op, const Expr& x, const Stretch& stretch) {
  const std::string_view transformation = Transformation(op);
  if (transformation == "align_corners" && stretch.exact != stretch.to && op.opset() < 19 &&
      op.walk().exporter() == Exporter::kOther) {
    Refuse("runtimes disagree on align_corners at a fractional size; give sizes, not scales");
  }
  std::vector<double> sources(op.builder().Reserve({stretch.to}));
  std::vector<int64_t> nearest;
  std::vector<int64_t> within;
  for (int64_t i = 0; i < stretch.to; ++i) {
    sources[i] = Source(transformation, op.walk().exporter(), stretch, i);
    nearest.push_back(Inside(stretch, Nearest(op, stretch, sources[i])));
    within.push_back(sources[i] >= 0 && sources[i] <= stretch.from - 1 ? 1 : 0);
  }
  const std::string_view mode = Mode(op);
  if (mode != "nearest" && !IsFloat(x.type())) Refuse("only floating-point data can be blended");
  Expr y = mode == "nearest" ? x.Take(stretch.axis, nearest)
                             : Interpolate(op, x, stretch, sources, mode == "cubic");
  if (transformation != "tf_crop_and_resize") return y;
  const Expr mask = op.Wrap(Value::Ints({stretch.to}, within, DataType::kBool));
  return Where(mask.Along(stretch.axis, x.rank()), y, op.Float("extrapolation_value", 0));
}

std::vector<Stretch> FromSizes(const Op& op, const Expr& x, const Axes& axes) {
  const std::vector<int64_t> sizes = op.Known(3).Reshape({std::ssize(axes)}).ints();
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const double size = CheckRange("a size", sizes[i], 1);
    const int64_t from = CheckRange("the input's size", x.dim(axes[i]), 1);
    stretches.push_back({static_cast<int>(axes[i]), from, sizes[i], size / from, size});
  }
  const auto policy =
      op.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || stretches.empty()) return stretches;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  for (Stretch& stretch : stretches) {
    stretch.scale = policy == "not_larger" ? least.scale : most.scale;
    stretch.exact = static_cast<float>(stretch.scale) * static_cast<float>(stretch.from);
    stretch.to = std::llround(stretch.exact);
  }
  return stretches;
}

std::vector<Stretch> FromScales(const Op& op, const Expr& x, const Axes& axes) {
  const auto* stated = op.Find<std::vector<float>>("scales");
  const std::vector<float> scales =
      stated != nullptr ? *stated : *op.Known(op.input_count() == 2 ? 1 : 2).AsFloats();
  CheckRange("the number of scales", scales.size(), axes.size(), axes.size());
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t from = x.dim(axes[i]);
    // The file has only a float32, where the framework had the number as it was typed.
    const bool as_typed = op.walk().exporter() != Exporter::kOther;
    const double scale = as_typed ? SimplestFraction(scales[i]) : scales[i];
    const double exact =
        op.walk().exporter() == Exporter::kPyTorch ? scale * from : scales[i] * from;
    if (!(scales[i] > 0 && exact <= kMaxElements)) Refuse("it cannot scale by ", scales[i]);
    stretches.push_back(
        {static_cast<int>(axes[i]), from, static_cast<int64_t>(exact), scale, exact});
  }
  return stretches;
}

// A scale such as 1.005 changes no short length. ONNX Runtime then returns its input as it is, and
// so does PyTorch, but for the nearest elements along one axis.
bool ChangesNothing(const Op& op, const Expr& x, const std::vector<Stretch>& stretches) {
  if (Transformation(op) == "tf_crop_and_resize") return false;
  if (op.walk().exporter() == Exporter::kPyTorch && x.rank() == 3 && Mode(op) == "nearest")
    return false;
  return std::ranges::all_of(stretches, [](const Stretch& s) { return s.to == s.from; });
}

}  // namespace

Outputs LowerResize(const Op& op) {
  Expr x = op.Input(0);
  const Axes axes = CheckAxes(op.Ints("axes", Iota(0, x.rank())), x.rank());
  const bool has_sizes = op.Has(3) && op.Input(3).size() > 0;
  std::vector<Stretch> stretches = has_sizes ? FromSizes(op, x, axes) : FromScales(op, x, axes);
  if (ChangesNothing(op, x, stretches)) return x;
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& stretch = stretches[i];
    if (Transformation(op) == "tf_crop_and_resize") {
      const Expr region = op.Known(1).Reshape({2 * std::ssize(axes)});
      stretch.start = (*region.AsFloats())[i];
      stretch.end = (*region.AsFloats())[axes.size() + i];
    }
    const bool keeps = stretch.scale == 1 || (stretch.to == stretch.from && op.Flag("antialias"));
    if (!keeps || stretch.start != 0 || stretch.end != 1) {
      x = ResizeAxis(op, x, stretch);
    }
  }
  return x;
}

}  // namespace runnel

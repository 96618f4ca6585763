#include "tests/engine/analysis/random_models.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "tests/support/layers.h"

namespace runnel {
namespace {

using Kind = RandomLayer::Kind;

constexpr const char* kKindNames[] = {
    "dense", "GRU",    "LSTM",   "RNN",  "convolution", "lag",       "sum",
    "mean",  "stride", "masked", "pool", "centred",     "attention", "bidirectional"};

// Each method takes and returns [steps,1,kWidth].
class LayerWriter {
 public:
  LayerWriter(OnnxBuilder& onnx, bool exposes) : onnx_(onnx), exposes_(exposes) {}

  std::string Write(const RandomLayer& layer, const std::string& x) {
    const bool exposed = exposes_ && layer.exposed;
    switch (layer.kind) {
      case Kind::kDense:
        return onnx_.Node("Tanh", {AddDense(onnx_, x)});
      case Kind::kGru:
      case Kind::kLstm:
      case Kind::kRnn:
        return Cell(kKindNames[static_cast<int>(layer.kind)], x, exposed);
      case Kind::kConvolution:
        return Convolution(x, layer.size, exposed);
      case Kind::kLag:
        return onnx_.Node("Sub", {x, Delayed(x, layer.size, exposed)});
      case Kind::kSum:
        return onnx_.Node("Tanh", {Sum(x, exposed)});
      case Kind::kRunningMean: {
        const std::string ones = onnx_.Node("ConstantOfShape", {onnx_.Node("Shape", {x})},
                                            {{"value", MakeTensor({1}, {1})}});
        return onnx_.Node("Div", {Sum(x, false), Sum(ones, false)});
      }
      case Kind::kStride:
        return AddTimeConv(onnx_, x, {{"pads", Sizes{2, 0}}, {"strides", Sizes{2}}});
      case Kind::kPool:
        return Pool(x);
      case Kind::kCentredConvolution:
        return AddTimeConv(onnx_, x, {{"pads", Sizes{1, 1}}});
      case Kind::kMaskedAttention:
        return Attention(x, layer.size);
      case Kind::kAttention:
        return Attention(x, 0);
      case Kind::kBidirectional:
        break;
    }
    return Bidirectional(x);
  }

 private:
  std::string NewState(int64_t steps) {
    return onnx_.Input(absl::StrCat("state", ++states_, "_in"), {steps, 1, kWidth});
  }
  void Renew(const std::string& input, const std::string& value) {
    onnx_.Output(input.substr(0, input.size() - 2) + "out", value);
  }
  std::string Steps(const std::string& x, int64_t start, int64_t end) {
    return onnx_.Node("Slice", {x, onnx_.Ints({start}), onnx_.Ints({end})});
  }
  std::string BehindCache(const std::string& x, int64_t steps) {
    const std::string cache = NewState(steps);
    std::string joined = onnx_.Node("Concat", {cache, x}, {{"axis", 0}});
    Renew(cache, Steps(joined, -steps, INT64_MAX));
    return joined;
  }

  std::string Cell(const std::string& op, const std::string& x, bool exposed) {
    LayerOptions options;
    if (exposed) options.h = NewState(1);
    if (exposed && op == "LSTM") options.c = NewState(1);
    const LayerNames layer = AddLayer(onnx_, op, x, options);
    if (exposed) Renew(options.h, layer.h);
    if (!options.c.empty()) Renew(options.c, layer.c);
    return layer.y;
  }

  std::string Convolution(const std::string& x, int64_t dilation, bool exposed) {
    const int64_t pad = 2 * dilation;
    if (exposed) return AddTimeConv(onnx_, BehindCache(x, pad), {{"dilations", Sizes{dilation}}});
    const bool cuts_end = dilation == 2;
    const std::string y = AddTimeConv(
        onnx_, x, {{"dilations", Sizes{dilation}}, {"pads", Sizes{pad, cuts_end ? pad : 0}}});
    return cuts_end ? Steps(y, 0, -pad) : y;
  }

  std::string Delayed(const std::string& x, int64_t lag, bool exposed) {
    if (exposed) return Steps(BehindCache(x, lag), 0, -lag);
    const std::string zeros = onnx_.Floats({lag, 1, kWidth}, std::vector<float>(lag * kWidth));
    return onnx_.Node("Concat", {zeros, Steps(x, 0, -lag)}, {{"axis", 0}});
  }

  std::string Sum(const std::string& x, bool exposed) {
    std::string sums = onnx_.Node("CumSum", {x, onnx_.Int(0)});
    if (!exposed) return sums;
    const std::string total = NewState(1);
    sums = onnx_.Node("Add", {sums, total});
    Renew(total, Steps(sums, -1, INT64_MAX));
    return sums;
  }

  std::string Pool(const std::string& x) {
    const std::string pooled =
        onnx_.Node("MaxPool", {onnx_.Node("Transpose", {x}, {{"perm", Sizes{1, 2, 0}}})},
                   {{"kernel_shape", Sizes{2}}, {"strides", Sizes{2}}});
    return onnx_.Node("Transpose", {pooled}, {{"perm", Sizes{2, 0, 1}}});
  }

  // `mask` is 0 for none, 1 for a selection, and else for a sum.
  std::string Attention(const std::string& x, int64_t mask) {
    const std::string rows = onnx_.Node("Squeeze", {x, onnx_.Ints({1})});
    std::string scores =
        onnx_.Node("MatMul", {AddDense(onnx_, rows), onnx_.Node("Transpose", {rows})});
    if (mask > 0) {
      const std::string ones = onnx_.Node("ConstantOfShape", {onnx_.Node("Shape", {scores})},
                                          {{"value", MakeTensor({1}, {1})}});
      const std::string later = onnx_.Node("Trilu", {ones, onnx_.Int(1)});
      scores =
          mask == 1
              ? onnx_.Node("Where", {onnx_.Node("Cast", {later}, {{"to", 9}}),
                                     onnx_.Floats({}, {-INFINITY}), scores})
              : onnx_.Node("Add", {scores, onnx_.Node("Mul", {later, onnx_.Floats({}, {-1e9F})})});
    }
    const std::string mixed = onnx_.Node("MatMul", {onnx_.Node("Softmax", {scores}), rows});
    return onnx_.Node("Unsqueeze", {mixed, onnx_.Ints({1})});
  }

  std::string Bidirectional(const std::string& x) {
    return onnx_.Node("Add", {AddLayer(onnx_, "GRU", x).y,
                              AddLayer(onnx_, "GRU", x, {.direction = "reverse"}).y});
  }

  OnnxBuilder& onnx_;
  const bool exposes_;
  int states_ = 0;
};

}  // namespace

RandomModel::RandomModel(uint32_t seed) : weights_seed(seed) {
  std::mt19937 random(seed);
  const auto below = [&](uint32_t count) { return static_cast<int>(random() % count); };
  const int exposure = below(4);  // None, none, some or all.
  const Kind last_kind = exposure < 2 && below(3) == 0 ? Kind::kBidirectional : Kind::kPool;
  for (int count = 1 + below(4); count > 0; --count) {
    const auto kind = static_cast<Kind>(below(static_cast<uint32_t>(last_kind) + 1));
    const bool can_expose = kind >= Kind::kGru && kind <= Kind::kSum;
    layers.push_back(
        {kind, 1 + below(3), can_expose && (exposure == 3 || (exposure == 2 && below(2) == 0))});
  }
  // A lag or attention in a file of one step leaves no trace of itself.
  const bool needs_steps = Has(Kind::kLag) || Has(Kind::kMaskedAttention) || LooksAhead();
  const int form = below(4);
  if (form == 2) steps = Stride() * (4 + below(3));
  if (form == 3 && !needs_steps) steps = Stride();
  is_traced = steps != kAnySize && (steps > Stride() || Stride() == 1) && below(2) == 0;
  returns_last = steps != Stride() && below(5) == 0;
}

OnnxBuilder RandomModel::Write(bool as_reference) const {
  OnnxBuilder onnx(17, weights_seed);
  std::string x = onnx.Input("x", {as_reference ? kAnySize : steps, 1, kWidth});
  if (is_traced && !as_reference) x = onnx.Node("Reshape", {x, onnx.Ints({steps, 1, kWidth})});
  LayerWriter writer(onnx, !as_reference);
  for (const RandomLayer& layer : layers) x = writer.Write(layer, x);
  x = AddDense(onnx, x, kWidth, 3);
  if (returns_last && !as_reference) {
    x = onnx.Node("Slice", {x, onnx.Ints({-1}), onnx.Ints({INT64_MAX})});
  }
  onnx.Output("y", x);
  return onnx;
}

bool RandomModel::Has(Kind kind) const {
  return std::ranges::count(layers, kind, &RandomLayer::kind) > 0;
}

int64_t RandomModel::Stride() const {
  return int64_t{1} << (std::ranges::count(layers, Kind::kStride, &RandomLayer::kind) +
                        std::ranges::count(layers, Kind::kPool, &RandomLayer::kind));
}

bool RandomModel::LooksBack() const {
  return std::ranges::any_of(layers, [](const RandomLayer& layer) {
    return layer.kind != Kind::kDense && layer.kind != Kind::kPool;
  });
}

bool RandomModel::LooksAhead() const {
  return std::ranges::any_of(layers,
                             [](const RandomLayer& layer) { return layer.kind > Kind::kPool; });
}

bool RandomModel::HasForwardCell() const {
  return Has(Kind::kGru) || Has(Kind::kLstm) || Has(Kind::kRnn);
}

std::string RandomModel::Text() const {
  std::string text =
      absl::StrCat("seed ", weights_seed, ", steps ", steps, is_traced ? " traced" : "", ":");
  for (const RandomLayer& layer : layers) {
    absl::StrAppend(&text, " ", kKindNames[static_cast<int>(layer.kind)], layer.size,
                    layer.exposed ? "(exposed)" : "");
  }
  return returns_last ? text + " last" : text;
}

}  // namespace runnel

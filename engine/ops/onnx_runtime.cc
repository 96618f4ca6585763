// The operators in domain com.microsoft that ONNX Runtime's optimiser and quantiser write.
#include "engine/algebra/products.h"
#include "engine/ops/activations.h"
#include "engine/ops/convolution.h"
#include "engine/ops/families.h"
#include "engine/ops/matrices.h"
#include "engine/ops/normalization.h"
#include "engine/ops/quantization.h"
#include "engine/ops/recurrent.h"

namespace runnel {
namespace {

// `parameters` are the activation's alpha and then its beta, or Clip's bounds.
Expr ApplyFused(const Op& op, const Expr& x, std::span<const float> parameters) {
  const auto* name = op.Find<std::string>("activation");
  if (name == nullptr) return x;
  if (*name == "Clip" && parameters.size() == 2) return Clamp(x, parameters[0], parameters[1]);
  std::span<const float> betas = parameters.subspan(parameters.empty() ? 0 : 1);
  return Activate(ReadActivation(*name, parameters, betas), x);
}

Expr PlusOptional(const Op& op, const Expr& x, int index) {
  return op.Has(index) ? x + op.Input(index) : x;
}

// By the scale at input `index`, and the zero point after it.
Expr Requantize(const Op& op, const Expr& x, int index, DataType type) {
  return RoundToType(x / op.Input(index).Reshape({}), op.Has(index + 1)
                                                          ? op.Input(index + 1).Reshape({})
                                                          : op.Wrap(Value::Scalar(0, type)));
}

Expr RequantizeAsInput(const Op& op, const Expr& x, int index) {
  return Requantize(op, x, index, op.Input(0).type());
}

// [directions,inputs,gates] with a scale for each direction, or each gate too, in LSTM's layout.
Expr LstmWeights(const Op& op, int index, int scale) {
  const Expr weights = op.Input(index, 3).ToFloat();
  const auto parameter = [&](int at) {
    const Expr values = op.Input(at).ToFloat();
    return values.Reshape({values.dim(0), 1, values.Count(1, values.rank())});
  };
  return ((weights - parameter(scale + 1)) * parameter(scale)).Transpose({0, 2, 1});
}

}  // namespace

Outputs LowerFusedConv(const Op& op) {
  const Expr y = AddChannelBias(op, Conv(op, op.Input(0), op.Input(1)), 2);
  return ApplyFused(op, PlusOptional(op, y, 3), op.Floats("activation_params"));
}

Outputs LowerFusedGemm(const Op& op) {
  std::vector<float> parameters;
  if (const auto* alpha = op.Find<float>("activation_alpha")) {
    parameters.push_back(*alpha);
    if (const auto* beta = op.Find<float>("activation_beta")) parameters.push_back(*beta);
  }
  return ApplyFused(op, Gemm(op), parameters);
}

Outputs LowerFusedMatMul(const Op& op) {
  const auto operand = [&](int index, const char* flag) {
    const Expr x = op.Input(index);
    return op.Flag(flag) ? x.MoveAxis(0, x.Axis(-2)) : x;
  };
  return ScaledProduct(op, operand(0, "transBatchA"), operand(1, "transBatchB"));
}

Outputs LowerBiasGelu(const Op& op) { return Gelu(PlusOptional(op, op.Input(0), 1), false); }
Outputs LowerFastGelu(const Op& op) { return Gelu(PlusOptional(op, op.Input(0), 1), true); }

Outputs LowerQuickGelu(const Op& op) {
  return op.Input(0) * Sigmoid(op.Input(0) * op.Float("alpha", 1.702F));
}

Outputs LowerSkipLayerNormalization(const Op& op) {
  const Expr sum = PlusOptional(op, op.Input(0) + op.Input(1), 4);
  const Standardized result = Standardize(sum, {sum.Axis(-1)}, op.Float("epsilon", 1e-12F));
  return {PlusOptional(op, result.y * op.Input(2), 3), result.mean, result.inverse_deviation, sum};
}

Outputs LowerDynamicQuantizeMatMul(const Op& op) {
  const Quantized a = QuantizeByRange(op.Input(0));
  const Expr sums = op.Wrap(MatMulOfBytes(op.builder(), a.Centered(), Centered(op, 1, 3, -1)));
  return PlusOptional(op, sums * (a.scale * op.Input(2)), 4);
}

Outputs LowerMatMulIntegerToFloat(const Op& op) {
  const Expr sums = CenteredProduct(op, 4, Centered(op, 1, 5, -1));
  return PlusOptional(op, sums * (op.Input(2) * op.Input(3)), 6).Cast(op.Input(2).type());
}

Outputs LowerDynamicQuantizeLstm(const Op& op) {
  const Quantized x = QuantizeByRange(op.Input(0, 3));
  return RecurrentLayer(op, {.kind = CellKind::kLstm, .quantize_hidden = true},
                        x.Centered() * x.scale, LstmWeights(op, 1, 8), LstmWeights(op, 2, 10),
                        x.scale);
}

Outputs LowerQGemm(const Op& op) {
  const Expr b = Centered(op, 3, 5, op.Flag("transB") ? 0 : 1);
  Expr sums = ScaledProduct(op, Centered(op, 0, 2, 0), b);
  if (op.Has(6)) sums = sums + op.Input(6).ToFloat() * op.Float("alpha", 1);
  const Expr scale = op.Input(1) * op.Input(4);
  if (!op.Has(7)) return sums * scale;
  return RoundToType(sums * (scale / op.Input(7)), op.Input(8).Reshape({}));
}

Outputs LowerQLinearAdd(const Op& op) {
  return RequantizeAsInput(op, DequantizeInput(op, 0) + DequantizeInput(op, 3), 6);
}

Outputs LowerQLinearMul(const Op& op) {
  return RequantizeAsInput(op, DequantizeInput(op, 0) * DequantizeInput(op, 3), 6);
}

Outputs LowerQLinearSigmoid(const Op& op) {
  return RequantizeAsInput(op, Sigmoid(DequantizeInput(op, 0)), 3);
}

Outputs LowerQLinearLeakyRelu(const Op& op) {
  return RequantizeAsInput(
      op, Apply(MapOp::kLeak, DequantizeInput(op, 0), op.Float("alpha", 0.01F)), 3);
}

Outputs LowerQLinearSoftmax(const Op& op) {
  const Expr x = DequantizeInput(op, 0);
  const int axis = x.Axis(op.Int("axis", -1));
  return RequantizeAsInput(op, Softmax(x, Iota(axis, op.Int("opset") < 13 ? x.rank() : axis + 1)),
                           3);
}

Outputs LowerQLinearAveragePool(const Op& op) {
  CheckRange("channels_last", op.Int("channels_last", 0), 0, 0);
  const Expr x = DequantizeInput(op, 0);
  const bool global = op.Find<Shape>("kernel_shape") == nullptr;
  return RequantizeAsInput(op, global ? x.Mean(Iota(2, x.rank())) : AveragePool(op, x), 3);
}

Outputs LowerQLinearWhere(const Op& op) {
  const Expr chosen = Where(op.Input(0), DequantizeInput(op, 1), DequantizeInput(op, 4));
  return Requantize(op, chosen, 7, op.Input(1).type());
}

Outputs LowerQLinearConcat(const Op& op) {
  std::vector<Expr> parts = {DequantizeInput(op, 2)};
  for (int i = 5; i < op.input_count(); i += 3) parts.push_back(DequantizeInput(op, i));
  return Requantize(op, Concat(parts, parts[0].Axis(op.Int("axis"))), 0, op.Input(2).type());
}

}  // namespace runnel

#include "engine/ops/table.h"

#include <absl/container/flat_hash_map.h>

#include "engine/ops/families.h"

namespace runnel {
namespace {

constexpr int kMany = INT32_MAX;

constexpr std::string_view kConv = "auto_pad dilations group kernel_shape pads strides";
constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";
constexpr std::string_view kQuantize = "axis block_size output_dtype precision saturate";
constexpr std::string_view kDequantize = "axis block_size output_dtype";

constexpr Operator kOperators[] = {
    // Element-wise.
    {"Abs", LowerMap<MapOp::kAbs>, 1},
    {"Acos", LowerMap<MapOp::kAcos>, 1},
    {"Acosh", LowerMap<MapOp::kAcosh>, 1},
    {"Add", LowerMap<MapOp::kAdd>, 2},
    {"And", LowerAnd, 2},
    {"Asin", LowerMap<MapOp::kAsin>, 1},
    {"Asinh", LowerMap<MapOp::kAsinh>, 1},
    {"Atan", LowerMap<MapOp::kAtan>, 1},
    {"Atanh", LowerMap<MapOp::kAtanh>, 1},
    {"Cast", LowerCast, 1, "round_mode saturate to"},
    {"CastLike", LowerCastLike, 2, "round_mode saturate"},
    {"Ceil", LowerMap<MapOp::kCeil>, 1},
    {"Clip", LowerClip, 3, "max min"},
    {"Cos", LowerMap<MapOp::kCos>, 1},
    {"Cosh", LowerMap<MapOp::kCosh>, 1},
    {"Div", LowerMap<MapOp::kDiv>, 2},
    {"Equal", LowerMap<MapOp::kEqual>, 2},
    {"Erf", LowerMap<MapOp::kErf>, 1},
    {"Exp", LowerMap<MapOp::kExp>, 1},
    {"Expm1", LowerMap<MapOp::kExpm1>, 1},
    {"Floor", LowerMap<MapOp::kFloor>, 1},
    {"Greater", LowerGreater, 2},
    {"GreaterOrEqual", LowerGreaterOrEqual, 2},
    {"IsInf", LowerIsInf, 1, "detect_negative detect_positive"},
    {"IsNaN", LowerIsNaN, 1},
    {"Less", LowerMap<MapOp::kLess>, 2},
    {"LessOrEqual", LowerMap<MapOp::kLessOrEqual>, 2},
    {"Log", LowerMap<MapOp::kLog>, 1},
    {"Log1p", LowerMap<MapOp::kLog1p>, 1},
    {"Max", LowerMax, kMany},
    {"Mean", LowerMean, kMany},
    {"Min", LowerMin, kMany},
    {"Mod", LowerMod, 2, "fmod"},
    {"Mul", LowerMul, 2},
    {"Neg", LowerMap<MapOp::kNeg>, 1},
    {"Not", LowerNot, 1},
    {"Or", LowerOr, 2},
    {"Pow", LowerMap<MapOp::kPow>, 2},
    {"Reciprocal", LowerReciprocal, 1},
    {"Round", LowerMap<MapOp::kRound>, 1},
    {"Sign", LowerSign, 1},
    {"Sin", LowerMap<MapOp::kSin>, 1},
    {"Sinh", LowerMap<MapOp::kSinh>, 1},
    {"Sqrt", LowerMap<MapOp::kSqrt>, 1},
    {"Sub", LowerMap<MapOp::kSub>, 2},
    {"Sum", LowerSum, kMany},
    {"Tan", LowerMap<MapOp::kTan>, 1},
    {"Where", LowerWhere, 3},
    {"Xor", LowerXor, 2},
    // Activations.
    {"Affine", LowerActivation, 1, "alpha beta"},
    {"Celu", LowerCelu, 1, "alpha"},
    {"Elu", LowerActivation, 1, "alpha"},
    {"Gelu", LowerGelu, 1, "approximate"},
    {"HardSigmoid", LowerActivation, 1, "alpha beta"},
    {"HardSwish", LowerHardSwish, 1},
    {"LeakyRelu", LowerActivation, 1, "alpha"},
    {"Mish", LowerMish, 1},
    {"PRelu", LowerPRelu, 2},
    {"Relu", LowerActivation, 1},
    {"ScaledTanh", LowerActivation, 1, "alpha beta"},
    {"Selu", LowerSelu, 1, "alpha gamma"},
    {"Shrink", LowerShrink, 1, "bias lambd"},
    {"Sigmoid", LowerActivation, 1},
    {"Softplus", LowerActivation, 1},
    {"Softsign", LowerActivation, 1},
    {"Swish", LowerSwish, 1, "alpha"},
    {"Tanh", LowerActivation, 1},
    {"ThresholdedRelu", LowerActivation, 1, "alpha"},
    // Constants and shapes.
    {"Constant", LowerConstant, 0,
     "sparse_value value value_float value_floats value_int value_ints"},
    {"ConstantFill", LowerConstantFill, 1, "dtype input_as_shape shape value"},
    {"ConstantOfShape", LowerConstantOfShape, 1, "value"},
    {"Dropout", LowerDropout, 3, "ratio seed"},
    {"EyeLike", LowerEyeLike, 1, "dtype k"},
    {"Flatten", LowerFlatten, 1, "axis"},
    {"Identity", LowerIdentity, 1},
    {"Range", LowerRange, 3, "stash_type"},
    {"Reshape", LowerReshape, 2, "allowzero"},
    {"Shape", LowerShape, 1, "end start"},
    {"Size", LowerSize, 1},
    {"Squeeze", LowerSqueeze, 2, "axes"},
    {"Unsqueeze", LowerUnsqueeze, 2, "axes"},
    // Rearranging.
    {"Concat", LowerConcat, kMany, "axis"},
    {"DepthToSpace", LowerDepthToSpace, 1, "blocksize mode"},
    {"DynamicSlice", LowerSlice, 4},
    {"Expand", LowerExpand, 2},
    {"Pad", LowerPad, 4, "mode pads value"},
    {"Slice", LowerSlice, 5, "axes ends starts"},
    {"SpaceToDepth", LowerSpaceToDepth, 1, "blocksize mode"},
    {"Split", LowerSplit, 2, "axis num_outputs split"},
    {"Tile", LowerTile, 2},
    {"Transpose", LowerTranspose, 1, "perm"},
    {"Trilu", LowerTrilu, 2, "upper"},
    // Indexing.
    {"Compress", LowerCompress, 2, "axis"},
    {"Gather", LowerGather, 2, "axis"},
    {"GatherElements", LowerGatherElements, 2, "axis"},
    {"GatherND", LowerGatherND, 2, "batch_dims"},
    {"NonZero", LowerNonZero, 1},
    {"OneHot", LowerOneHot, 3, "axis"},
    {"ReverseSequence", LowerReverseSequence, 2, "batch_axis time_axis"},
    {"Scatter", LowerScatterElements, 3, "axis"},
    {"ScatterElements", LowerScatterElements, 3, "axis reduction"},
    {"ScatterND", LowerScatterND, 3, "reduction"},
    // Sequences.
    {"ConcatFromSequence", LowerConcatFromSequence, 1, "axis new_axis"},
    {"SequenceAt", LowerSequenceAt, 2},
    {"SequenceConstruct", LowerSequenceConstruct, kMany},
    {"SequenceEmpty", LowerSequenceEmpty, 0, "dtype"},
    {"SequenceErase", LowerSequenceErase, 2},
    {"SequenceInsert", LowerSequenceInsert, 3},
    {"SequenceLength", LowerSequenceLength, 1},
    {"SplitToSequence", LowerSplitToSequence, 2, "axis keepdims"},
    // Products and windows.
    {"AveragePool", LowerAveragePool, 1,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"Conv", LowerConv, 3, kConv},
    {"ConvTranspose", LowerConvTranspose, 3,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"Einsum", LowerEinsum, 32, "equation"},
    {"Gemm", LowerGemm, 3, "alpha beta transA transB"},
    {"GlobalAveragePool", LowerGlobalAveragePool, 1},
    {"GlobalMaxPool", LowerGlobalMaxPool, 1},
    {"LpPool", LowerLpPool, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
    {"MatMul", LowerMatMul, 2},
    {"MaxPool", LowerMaxPool, 1,
     "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
    {"Resize", LowerResize, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", LowerResize, 2, "mode scales"},
    // Normalisation.
    {"BatchNormalization", LowerBatchNormalization, 5, "epsilon momentum spatial training_mode"},
    {"GroupNormalization", LowerGroupNormalization, 3, "epsilon num_groups stash_type"},
    {"Hardmax", LowerHardmax, 1, "axis"},
    {"InstanceNormalization", LowerInstanceNormalization, 3, "epsilon"},
    {"LayerNormalization", LowerLayerNormalization, 3, "axis epsilon stash_type"},
    {"LogSoftmax", LowerLogSoftmax, 1, "axis"},
    {"LpNormalization", LowerLpNormalization, 1, "axis p"},
    {"MeanVarianceNormalization", LowerMeanVarianceNormalization, 1, "axes epsilon"},
    {"RMSNormalization", LowerRmsNormalization, 2, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", LowerRmsNormalization, 2, "axis epsilon stash_type"},
    {"Softmax", LowerSoftmax, 1, "axis"},
    // Reductions.
    {"ArgMax", LowerArgMax, 1, "axis keepdims select_last_index"},
    {"ArgMin", LowerArgMin, 1, "axis keepdims select_last_index"},
    {"CumProd", LowerCumProd, 2, "exclusive reverse"},
    {"CumSum", LowerCumSum, 2, "exclusive reverse"},
    {"ReduceL1", LowerReduceL1, 2, kReduce},
    {"ReduceL2", LowerReduceL2, 2, kReduce},
    {"ReduceLogSum", LowerReduceLogSum, 2, kReduce},
    {"ReduceLogSumExp", LowerReduceLogSumExp, 2, kReduce},
    {"ReduceMax", LowerReduceMax, 2, kReduce},
    {"ReduceMean", LowerReduceMean, 2, kReduce},
    {"ReduceMin", LowerReduceMin, 2, kReduce},
    {"ReduceProd", LowerReduceProd, 2, kReduce},
    {"ReduceSum", LowerReduceSum, 2, kReduce},
    {"ReduceSumSquare", LowerReduceSumSquare, 2, kReduce},
    {"TopK", LowerTopK, 2, "axis k largest sorted"},
    // Preprocessing.
    {"ai.onnx.ml.Imputer", LowerImputer, 1,
     "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"ai.onnx.ml.Normalizer", LowerNormalizer, 1, "norm"},
    {"ai.onnx.ml.Scaler", LowerScaler, 1, "offset scale"},
    // Signals.
    {"BlackmanWindow", LowerBlackmanWindow, 1, "output_datatype periodic"},
    {"DFT", LowerDft, 3, "axis inverse onesided"},
    {"HammingWindow", LowerHammingWindow, 1, "alpha beta output_datatype periodic"},
    {"HannWindow", LowerHannWindow, 1, "output_datatype periodic"},
    {"STFT", LowerStft, 4, "onesided"},
    // Sampling.
    {"Bernoulli", LowerBernoulli, 1, "dtype seed"},
    {"Multinomial", LowerMultinomial, 1, "dtype sample_size seed"},
    {"RandomNormal", LowerRandomNormal, 0, "dtype mean scale seed shape"},
    {"RandomNormalLike", LowerRandomNormal, 1, "dtype mean scale seed"},
    {"RandomUniform", LowerRandomUniform, 0, "dtype high low seed shape"},
    {"RandomUniformLike", LowerRandomUniform, 1, "dtype high low seed"},
    // Control flow.
    {"If", LowerIf, 1, "else_branch then_branch"},
    {"Loop", LowerLoop, kMany, "body"},
    {"Scan", LowerScan, kMany,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions"},
    // Recurrent layers.
    {"GRU", LowerGru, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset"},
    {"LSTM", LowerLstm, 8,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
    {"RNN", LowerRnn, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout"},
    {"org.pytorch._caffe2.LSTMUnit", LowerLstmUnit, 5, "drop_states forget_bias sequence_lengths"},
    {"org.pytorch._caffe2.LSTMUnitGradient", LowerLstmUnitGradient, 9,
     "drop_states forget_bias sequence_lengths"},
    // Quantisation.
    {"ConvInteger", LowerConvInteger, 4, kConv},
    {"DequantizeLinear", LowerDequantizeLinear, 3, kDequantize},
    {"DynamicQuantizeLinear", LowerDynamicQuantizeLinear, 1},
    {"MatMulInteger", LowerMatMulInteger, 4},
    {"QLinearConv", LowerQLinearConv, 9, kConv},
    {"QLinearMatMul", LowerQLinearMatMul, 8},
    {"QuantizeLinear", LowerQuantizeLinear, 3, kQuantize},
    // What ONNX Runtime's optimiser and quantiser write.
    {"com.microsoft.BiasGelu", LowerBiasGelu, 2},
    {"com.microsoft.DequantizeLinear", LowerDequantizeLinear, 3, kDequantize},
    {"com.microsoft.DynamicQuantizeLSTM", LowerDynamicQuantizeLstm, 12,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget"},
    {"com.microsoft.DynamicQuantizeMatMul", LowerDynamicQuantizeMatMul, 5},
    {"com.microsoft.FastGelu", LowerFastGelu, 2},
    {"com.microsoft.FusedConv", LowerFusedConv, 4,
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.FusedGemm", LowerFusedGemm, 3,
     "activation activation_alpha activation_beta alpha beta transA transB"},
    {"com.microsoft.FusedMatMul", LowerFusedMatMul, 2,
     "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.Gelu", LowerBiasGelu, 1},
    {"com.microsoft.MatMulIntegerToFloat", LowerMatMulIntegerToFloat, 7},
    {"com.microsoft.QGemm", LowerQGemm, 9, "alpha transA transB"},
    {"com.microsoft.QLinearAdd", LowerQLinearAdd, 8},
    {"com.microsoft.QLinearAveragePool", LowerQLinearAveragePool, 5,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearConcat", LowerQLinearConcat, kMany, "axis"},
    {"com.microsoft.QLinearGlobalAveragePool", LowerQLinearAveragePool, 5, "channels_last"},
    {"com.microsoft.QLinearLeakyRelu", LowerQLinearLeakyRelu, 5, "alpha"},
    {"com.microsoft.QLinearMul", LowerQLinearMul, 8},
    {"com.microsoft.QLinearSigmoid", LowerQLinearSigmoid, 5},
    {"com.microsoft.QLinearSoftmax", LowerQLinearSoftmax, 5, "axis opset"},
    {"com.microsoft.QLinearWhere", LowerQLinearWhere, 9},
    {"com.microsoft.QuantizeLinear", LowerQuantizeLinear, 3, kQuantize},
    {"com.microsoft.QuickGelu", LowerQuickGelu, 1, "alpha"},
    {"com.microsoft.SkipLayerNormalization", LowerSkipLayerNormalization, 5, "epsilon"},
};

}  // namespace

std::span<const Operator> Operators() { return kOperators; }

const Operator* FindOperator(std::string_view name) {
  static const auto kByName = [] {
    absl::flat_hash_map<std::string_view, const Operator*> by_name;
    for (const Operator& op : kOperators) by_name[op.name] = &op;
    return by_name;
  }();
  const auto entry = kByName.find(name);
  return entry == kByName.end() ? nullptr : entry->second;
}

}  // namespace runnel

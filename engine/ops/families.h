// The lowering functions, by the file that defines them. table.cc gives each its operators.
#pragma once

#include "engine/ops/op.h"

namespace runnel {

template <MapOp kOp>
Outputs LowerMap(const Op& op) {
  if constexpr (Arity(kOp) == 1) {
    return Apply(kOp, op.Input(0));
  } else {
    return Apply(kOp, op.Input(0), op.Input(1));
  }
}

// elementwise.cc
Lowering LowerSum, LowerMean, LowerMin, LowerMax, LowerMul, LowerReciprocal, LowerSign, LowerMod,
    LowerClip, LowerGreater, LowerGreaterOrEqual, LowerNot, LowerAnd, LowerOr, LowerXor, LowerWhere,
    LowerIsNaN, LowerIsInf, LowerCast, LowerCastLike;
// activations.cc
Lowering LowerActivation, LowerPRelu, LowerSelu, LowerCelu, LowerGelu, LowerMish, LowerSwish,
    LowerHardSwish, LowerShrink;
// shapes.cc
Lowering LowerConstant, LowerConstantOfShape, LowerConstantFill, LowerRange, LowerEyeLike,
    LowerShape, LowerSize, LowerIdentity, LowerDropout, LowerReshape, LowerFlatten, LowerSqueeze,
    LowerUnsqueeze;
// rearranging.cc
Lowering LowerTranspose, LowerSlice, LowerSplit, LowerConcat, LowerPad, LowerExpand, LowerTile,
    LowerTrilu, LowerDepthToSpace, LowerSpaceToDepth;
Sequence SplitBySizes(const Expr& x, int axis, const std::vector<int64_t>& sizes);
// indexing.cc
Lowering LowerGather, LowerGatherElements, LowerGatherND, LowerScatterElements, LowerScatterND,
    LowerOneHot, LowerReverseSequence, LowerCompress, LowerNonZero;
// sequences.cc
Lowering LowerSequenceEmpty, LowerSequenceConstruct, LowerSequenceLength, LowerSequenceAt,
    LowerSequenceInsert, LowerSequenceErase, LowerSplitToSequence, LowerConcatFromSequence;
// matrices.cc
Lowering LowerMatMul, LowerGemm;
// einsum.cc
Lowering LowerEinsum;
// convolution.cc
Lowering LowerConv, LowerConvTranspose;
// pooling.cc
Lowering LowerMaxPool, LowerAveragePool, LowerLpPool, LowerGlobalAveragePool, LowerGlobalMaxPool;
Expr AveragePool(const Op& op, const Expr& x);
// resize.cc
Lowering LowerResize;
// normalization.cc
Lowering LowerBatchNormalization, LowerInstanceNormalization, LowerGroupNormalization,
    LowerLayerNormalization, LowerRmsNormalization, LowerMeanVarianceNormalization,
    LowerLpNormalization, LowerSoftmax, LowerLogSoftmax, LowerHardmax;
// reductions.cc
Lowering LowerReduceSum, LowerReduceMean, LowerReduceProd, LowerReduceMax, LowerReduceMin,
    LowerReduceL1, LowerReduceL2, LowerReduceSumSquare, LowerReduceLogSum, LowerReduceLogSumExp,
    LowerArgMax, LowerArgMin, LowerCumSum, LowerCumProd, LowerTopK;
// preprocessing.cc
Lowering LowerScaler, LowerImputer, LowerNormalizer;
// signal.cc
Lowering LowerDft, LowerStft, LowerHannWindow, LowerBlackmanWindow, LowerHammingWindow;
// sampling.cc
Lowering LowerRandomNormal, LowerRandomUniform, LowerBernoulli, LowerMultinomial;
// branch.cc
Lowering LowerIf;
// scan.cc
Lowering LowerScan;
// loop.cc
Lowering LowerLoop;
// recurrent.cc
Lowering LowerRnn, LowerGru, LowerLstm;
// lstm_unit.cc
Lowering LowerLstmUnit, LowerLstmUnitGradient;
// quantization.cc
Lowering LowerQuantizeLinear, LowerDequantizeLinear, LowerDynamicQuantizeLinear, LowerMatMulInteger,
    LowerConvInteger, LowerQLinearMatMul, LowerQLinearConv;
// onnx_runtime.cc
Lowering LowerFusedConv, LowerFusedGemm, LowerFusedMatMul, LowerBiasGelu, LowerFastGelu,
    LowerQuickGelu, LowerSkipLayerNormalization, LowerDynamicQuantizeMatMul,
    LowerMatMulIntegerToFloat, LowerDynamicQuantizeLstm, LowerQGemm, LowerQLinearAdd,
    LowerQLinearMul, LowerQLinearSigmoid, LowerQLinearLeakyRelu, LowerQLinearSoftmax,
    LowerQLinearAveragePool, LowerQLinearWhere, LowerQLinearConcat;

}  // namespace runnel

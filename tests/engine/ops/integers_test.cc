// Indices and quantised values in a stream's data.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/model_calls.h"

namespace runnel {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor Index(float value) { return MakeTensor({1, 1}, {value}, DataType::kInt64); }

TEST(IndexTest, OneOutOfRangeFailsItsOwnChunkAndNamesTheNode) {
  for (const std::string op :
       {"Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"}) {
    SCOPED_TRACE(op);
    OnnxBuilder onnx;
    OnnxBuilder::Names inputs = {onnx.Floats({3, 1}, {10, 20, 30}),
                                 onnx.Input("index", {1, 1}, DataType::kInt64)};
    if (op.starts_with("Scatter")) inputs.push_back(onnx.Floats({1, 1}, {7}));
    onnx.Output("y", onnx.Node(op, inputs));
    const auto model = LoadOrThrow(onnx);
    StreamState none;
    std::vector<ChunkCall> calls;
    for (const float index : {2, 3, -1, -4}) {
      calls.emplace_back(*model, Tensors{Index(index)}, none);
    }
    const std::vector<absl::Status> statuses = RunTogether(calls);
    for (const int good : {0, 2}) {
      EXPECT_TRUE(statuses[good].ok());
      EXPECT_EQ(FloatsIn(calls[good].outputs()[0]).back(), inputs.size() == 3 ? 7 : 30);
    }
    for (const int bad : {1, 3}) {
      EXPECT_THAT(std::string(statuses[bad].message()), HasSubstr("node '" + op + "_0': an index"));
    }
  }
}

TEST(IndexTest, NonZerosOfAStreamsDataCanBeCounted) {
  OnnxBuilder onnx;
  const auto positions = onnx.Node("NonZero", {onnx.Input("x", {1, 2, 3})});
  const auto rows = onnx.Node("Transpose", {positions});
  onnx.Output("shape", onnx.Node("Shape", {positions}));
  onnx.Output("count", onnx.Node("Shape", {rows}, {{"end", 1}}));
  const Tensors got = RunOne(*LoadOrThrow(onnx), {MakeTensor({1, 2, 3}, {0, 0.5, 0, 0, -2, 0})});
  EXPECT_THAT(FloatsIn(got[0]), ElementsAre(3, 2));
  EXPECT_THAT(FloatsIn(got[1]), ElementsAre(2));

  onnx.Output("positions", positions);
  EXPECT_THAT(LoadError(onnx), HasSubstr("(NonZero)"));
}

TEST(IntegerTest, AStateMadeByMultiplyingByZeroIsCarried) {
  OnnxBuilder onnx;
  const auto x = onnx.Input("x", {kAnySize, 1, 2});
  const auto zeros = onnx.Node("Mul", {onnx.Node("Cast", {x}, {{"to", 7}}), onnx.Int(0)});
  const auto h = onnx.Node("ReduceSum", {onnx.Node("Cast", {zeros}, {{"to", 1}}), onnx.Ints({0})});
  onnx.Output("y",
              onnx.Node("RNN", {x, onnx.Weights({1, 2, 2}), onnx.Weights({1, 2, 2}), "", "", h}));
  EXPECT_THAT(StateOf(*LoadOrThrow(onnx)), ElementsAre("RNN_0/h"));
}

TEST(QuantizationTest, EachStreamHasItsOwnScale) {
  OnnxBuilder onnx;
  const auto outputs = onnx.NodeWithOutputs(3, "DynamicQuantizeLinear", {onnx.Input("x", {1, 2})});
  onnx.Output("scale", outputs[1]);
  const auto model = LoadOrThrow(onnx);
  StreamState none;
  std::vector<ChunkCall> calls;
  calls.reserve(20);
  for (int i = 0; i < 20; ++i) {
    calls.emplace_back(*model, Tensors{MakeTensor({1, 2}, {0, 255.0F * i})}, none);
  }
  RunTogether(calls);
  for (int i = 0; i < 20; ++i) {
    EXPECT_THAT(FloatsIn(calls[i].outputs()[0]), ElementsAre(std::max(i, 1)));
  }
}

TEST(QuantizationTest, ALargeSumIsExactUnlessItGoesOnOnlyAsAFloat) {
  constexpr int64_t kTerms = 512;
  const Tensor row = MakeTensor({1, kTerms}, std::vector<float>(kTerms, 255), DataType::kUint8);
  const auto product = [&](bool as_float) {
    OnnxBuilder onnx;
    const auto sums = onnx.Node(
        "MatMulInteger",
        {onnx.Input("x", row.shape, row.type), onnx.Constant({row.type, {kTerms, 1}, row.bytes})});
    onnx.Output("y", as_float ? onnx.Node("Cast", {sums}, {{"to", 1}}) : sums);
    return RunOne(*LoadOrThrow(onnx), {row})[0];
  };
  EXPECT_LT(RelativeError(product(true), MakeTensor({1, 1}, {255.0F * 255 * kTerms})), 1e-5);
  EXPECT_THAT(ElementsIn<int32_t>(product(false)), ElementsAre(255 * 255 * kTerms));
}

}  // namespace
}  // namespace runnel

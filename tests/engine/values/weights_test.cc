#include <gmock/gmock.h>

#include <cmath>
#include <functional>
#include <numeric>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "engine/algebra/recurrence.h"
#include "engine/kernels/steps.h"
#include "engine/plan/compile.h"
#include "engine/plan/pack_ahead.h"
#include "engine/values/weight_pool.h"
#include "tests/engine/program_harness.h"
#include "tests/support/onnx_builder.h"

namespace runnel {
namespace {

class PooledWeights : public OnEveryTarget {
 protected:
  // As a tensor of a file, whose reading is counted.
  Value Pooled(const Tensor& tensor) {
    const OffsetReader file =
        ReaderOf({reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size()});
    return pool_.Add(tensor.type, tensor.shape, [this, file](int64_t at, std::span<std::byte> out) {
      bytes_read_ += std::ssize(out);
      file(at, out);
    });
  }

  Tensor NoiseOf(const Shape& shape, DataType type = DataType::kFloat32) {
    return MakeTensor(shape, Noise(ElementCount(shape), IsFloat(type) ? 0.1F : 100), type);
  }

  int64_t BytesReadBy(const std::function<void()>& work) {
    const int64_t before = bytes_read_;
    work();
    return bytes_read_ - before;
  }

  // One of the things that graphs do to weights, by the numbers in `dice`.
  static Value Rework(Builder& builder, const Value& x, std::mt19937 dice) {
    const auto below = [&](int64_t bound) { return static_cast<int64_t>(dice() % bound); };
    const int axis = static_cast<int>(below(x.rank()));
    const int64_t size = x.shape()[axis];
    std::vector<int64_t> order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, dice);
    Shape along(x.rank(), 1);
    along[axis] = size;
    std::vector<float> scales(size);
    for (float& scale : scales) scale = static_cast<float>(below(5)) / 4;
    const auto floats = [&] { return Cast(builder, x, DataType::kFloat32); };
    switch (below(9)) {
      case 0:
        return Transpose(builder, x, order);
      case 1:
        return Slice(builder, x, axis, size - 1, (size + 1) / 2, -2);
      case 2:
        return Slice(builder, x, axis, size / 5, size - size / 5);
      case 3:
        return Reshape(x, {x.shape()[2], x.shape()[0], x.shape()[1]});
      case 4:
        return Take(builder, x, axis, {below(size), below(size), 0, size - 1, below(size)});
      case 5:
        return Concat(builder, {x, Slice(builder, x, axis, 0, 1), x}, axis);
      case 6:
        return Apply(builder, below(2) == 0 ? MapOp::kSub : MapOp::kMul,
                     {floats(), Value::Floats(along, scales)});
      case 7:
        return Apply(builder, MapOp::kWhere,
                     {Value::Floats(along, scales), Value::Scalar(3), floats()});
      default:
        return Cast(builder, x, below(2) == 0 ? DataType::kFloat16 : DataType::kInt16);
    }
  }

  WeightPool pool_;
  int64_t bytes_read_ = 0;
};
INSTANTIATE_TEST_SUITE_P(, PooledWeights, testing::Values(Targets().front()), TargetSuffix);

TEST_P(PooledWeights, WhatFollowsFromThemIsWhatPlainConstantsGive) {
  int lazy = 0;
  for (int trial = 0; trial < 120; ++trial) {
    const DataType type =
        std::array{DataType::kFloat32, DataType::kInt8, DataType::kFloat16}[trial % 3];
    const Tensor tensor = NoiseOf({Between(2, 9), Between(4, 12), Between(128, 300)}, type);
    Builder builder = NewBuilder();
    Value pooled = Pooled(tensor);
    Value plain = Value::FromTensor(tensor.view());
    for (int step = 0; step < 4; ++step) {
      const std::mt19937 dice(random_());
      pooled = Rework(builder, pooled, dice);
      plain = Rework(builder, plain, dice);
    }
    ASSERT_EQ(pooled.type(), plain.type());
    ASSERT_EQ(pooled.shape(), plain.shape());
    const SharedFloats expected = plain.AsFloats();
    ASSERT_EQ(*pooled.AsFloats(), *expected) << "trial " << trial;
    if (pooled.weights() == nullptr) continue;
    ++lazy;
    const int first = Between(0, static_cast<int>(pooled.size()) - 1);
    std::vector<float> part(Between(0, static_cast<int>(pooled.size()) - first));
    pooled.weights()->Open()(first, part);
    ASSERT_TRUE(std::equal(part.begin(), part.end(), expected->begin() + first)) << trial;
  }
  EXPECT_GT(lazy, 30);
}

TEST_P(PooledWeights, EqualTensorsAreKeptOnceAndOthersHaveOtherIds) {
  Tensor tensor = NoiseOf({300, 300});
  const Value first = Pooled(tensor);
  EXPECT_EQ(Pooled(tensor).weights(), first.weights());
  tensor.bytes.back() ^= std::byte{1};
  EXPECT_NE(Pooled(tensor).weights()->id(), first.weights()->id());
}

TEST_P(PooledWeights, ALoopThatDoublesThemEnds) {
  Builder builder = NewBuilder();
  Value x = Pooled(MakeTensor({2000}, std::vector(2000, 1.0F)));
  for (int trip = 0; trip < 100; ++trip) x = Apply(builder, MapOp::kAdd, {x, x});
  EXPECT_EQ(x.floats(), std::vector(2000, 0x1p100F));
}

TEST_P(PooledWeights, TheyAreReadForOnePlanOnlyAndNotKeptTwice) {
  const bool has_int8 = HasDotProducts(Precision::kInt8);
  std::vector<float> levels = Noise(70 * 131, 100);
  for (float& level : levels) level += 130;
  const std::vector<Tensor> tensors = {NoiseOf({50, 70}),
                                       NoiseOf({131, 70}),
                                       MakeTensor({70, 131}, levels, DataType::kUint8),
                                       NoiseOf({2, 120, 70}),
                                       NoiseOf({120, 40}),
                                       NoiseOf({40, 35, 3}),
                                       NoiseOf({70, 33}, DataType::kFloat16),
                                       NoiseOf({4100, 3})};
  std::vector<Value> w;
  w.reserve(tensors.size());
  for (const Tensor& tensor : tensors) w.push_back(Pooled(tensor));
  const auto lower = [&](int64_t steps) {
    Builder builder = NewBuilder();
    const Value x = TakeRows(builder, w[0], Retype(NewInput(builder, {steps}), DataType::kInt16));
    const Value bytes =
        Apply(builder, MapOp::kSub, {Cast(builder, w[2], DataType::kFloat32), Value::Scalar(130)});
    std::vector<Value> outputs = {
        MatMul(builder, x, Transpose(builder, w[1], {1, 0})), MatMulOfBytes(builder, x, bytes),
        Convolve(builder, NewInput(builder, {1, 70, steps + 2}), w[5], {{1}, {1}}, 2),
        MatMul(builder, x, Cast(builder, w[6], DataType::kFloat32)),
        MatMul(builder, NewInput(builder, {steps, 3}), w[7], true)};
    for (const int direction : {0, 1}) {
      const LayerInputs inputs{.x = Reshape(x, {steps, 1, 70}),
                               .w = Reshape(Slice(builder, w[3], 0, direction, 1), {120, 70}),
                               .r = w[4]};
      outputs.push_back(Recur(builder, {.kind = CellKind::kGru}, direction == 1, inputs).y);
    }
    return Returning(builder, outputs);
  };

  WeightStore store;
  const std::vector<SharedPacked> packed = PackAhead(lower(2), {}, store);
  EXPECT_EQ(BytesReadBy([&] { Compile(lower(5), {}, {}, store); }), 0);
  // Bytes that were packed as floats cannot be told from them.
  EXPECT_EQ(BytesReadBy([&] { pool_.LeaveFiles(); }), has_int8 ? 0 : 70 * 131);
  for (size_t i = 0; i < w.size(); ++i) {
    EXPECT_EQ(*w[i].AsFloats(), *Value::FromTensor(tensors[i].view()).AsFloats()) << i;
  }
}

TEST_P(PooledWeights, WhatWasNotPackedWholeOutlivesTheFile) {
  const Tensor tensor = NoiseOf({3, 130, 130});
  const Value all = Pooled(tensor);
  for (const Precision precision : {Precision::kBFloat16, Precision::kInt8, Precision::kFloat32}) {
    Builder builder = NewBuilder();
    const Value middle = Reshape(Slice(builder, all, 0, 1, 1), {130, 130});
    WeightStore store;
    PackAhead(Returning(builder, {MatMul(builder, NewInput(builder, {1, 130}), middle)}),
              {.precision = precision}, store);
  }
  EXPECT_EQ(BytesReadBy([&] { pool_.LeaveFiles(); }), 2 * 130 * 130 * sizeof(float));
  EXPECT_EQ(
      BytesReadBy([&] { EXPECT_EQ(all.floats(), Value::FromTensor(tensor.view()).floats()); }), 0);
}

TEST_P(PooledWeights, AMatrixLargerThanWhatIsReadAtOnceIsPackedRightInEitherOrder) {
  for (const bool transposed : {false, true}) {
    Builder builder = NewBuilder();
    const Value weights = Pooled(NoiseOf(transposed ? Shape{70, 4200} : Shape{4200, 70}));
    ExpectRight(
        Returning(builder, {MatMul(builder, NewInput(builder, {1, 4200}), weights, transposed)}),
        1e-4);
  }
}

TEST_P(PooledWeights, AnInfiniteOneThatMeetsOnlyPaddingStillGivesNaN) {
  std::vector<float> taps = Noise(20 * 20 * 3);
  taps[0] = INFINITY;
  Builder builder = NewBuilder();
  const Value x = Pad(builder, NewInput(builder, {1, 20, 1}), 2, 1, 1, Value::Scalar(0));
  const Value y = Convolve(builder, x, Pooled(MakeTensor({20, 20, 3}, taps)), {{1}, {1}}, 1);
  const Value is_number = Apply(builder, MapOp::kEqual, {y, y});
  std::vector<float> expected(20, 1);
  expected[0] = 0;
  EXPECT_EQ(RunAlone(Returning(builder, {is_number}), {Noise(20)})[0], expected);
}

TEST_P(PooledWeights, ManyVersionsOfThemCountAgainstTheModelsMemory) {
  const Value weights = Pooled(NoiseOf({128, 128}));
  Builder builder = NewBuilder();
  Value x = NewInput(builder, {1, 128});
  for (int i = 0; i < 20; ++i) {
    x = MatMul(builder, x, Apply(builder, MapOp::kMul, {weights, Value::Scalar(i + 2)}));
  }
  WeightStore store;
  EXPECT_THROW(Compile(Returning(builder, {x}), {}, {.limits = {.memory_bytes = 1 << 20}}, store),
               LimitError);
}

}  // namespace
}  // namespace runnel

// Each kernel at every size up to two vectors and beyond, against the interpreter.
#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "engine/algebra/recurrence.h"
#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

RUNNEL_ON_EVERY_TARGET(Kernels);

TEST_P(Kernels, ProductsOfEveryTileShape) {
  for (int rows = 1; rows <= 9; ++rows) {
    Builder builder = NewBuilder();
    const Value x = NewInput(builder, {rows, rows + 2});
    std::vector<Value> outputs;
    for (int width = 1; width <= 150; width += width < 34 ? 1 : 13) {
      outputs.push_back(MatMul(builder, x, Weights({rows + 2, width})));
    }
    ExpectRight(Returning(builder, outputs));
  }
}

TEST_P(Kernels, LargeMatricesUnderFewRows) {
  for (int rows = 1; rows <= 9; ++rows) {
    Builder builder = NewBuilder();
    const int depth = rows % 2 == 0 ? 20 : 130;
    const Value weights = Weights({depth, 20'000 / depth + Between(0, 60)});
    ExpectRight(Returning(builder, {MatMul(builder, NewInput(builder, {rows, depth}), weights)}));
  }
}

TEST_P(Kernels, ThinLayersOverManyRows) {
  for (int length = 30; length < 70; length += 3) {
    Builder builder = NewBuilder();
    const int width = Between(1, 5);
    const Value x = Pad(builder, NewInput(builder, {2, 9, length}), 2, 2, 0, Value::Scalar(0));
    const Value y = Convolve(builder, x, Weights({width, 9, 3}), {{1}, {1}}, 1);
    const Value residual = Apply(builder, MapOp::kAdd, {y, NewInput(builder, y.shape())});
    const Value transposed = MatMul(builder, NewInput(builder, {length, 40}), Weights({40, width}));
    ExpectRight(Returning(
        builder, {Apply(builder, MapOp::kLeak, {residual, Weights({width, 1})}), transposed}));
  }
}

TEST_P(Kernels, TransposesOfEverySize) {
  Builder builder = NewBuilder();
  std::vector<Value> outputs;
  for (int rows = 1; rows <= 35; ++rows) {
    outputs.push_back(Transpose(builder, NewInput(builder, {rows, Between(1, 35)}), {1, 0}));
  }
  ExpectRight(Returning(builder, outputs));
}

TEST_P(Kernels, MapsOfEveryOperationAndLength) {
  for (int length = 1; length <= 300; length += length < 34 ? 1 : 111) {
    Builder builder = NewBuilder();
    const Value a = Apply(builder, MapOp::kAbs, {NewInput(builder, {length})});
    const Value b = NewInput(builder, {length});
    std::vector<Value> outputs = {
        Apply(builder, MapOp::kWhere, {Apply(builder, MapOp::kRound, {b}), a, b})};
    for (auto op = MapOp::kAdd; op != MapOp::kWhere;
         op = static_cast<MapOp>(static_cast<int>(op) + 1)) {
      outputs.push_back(Apply(builder, op, {a, b}));
    }
    ExpectRight(Returning(builder, outputs));
  }
}

TEST_P(Kernels, LongMapsReplaceOnlyAnOperandThatNothingElseReads) {
  for (int length = 2048; length < 2400; length += 47) {
    Builder builder = NewBuilder();
    const Value once = NewInput(builder, {length});
    const Value twice = NewInput(builder, {length});
    const Value returned = NewInput(builder, {length});
    const Value reversed = Slice(builder, twice, 0, length - 1, length, -1);
    ExpectRight(Returning(builder, {Apply(builder, MapOp::kNeg, {once}),
                                    Apply(builder, MapOp::kSub, {twice, reversed}),
                                    Apply(builder, MapOp::kNeg, {returned}), returned}));
  }
}

TEST_P(Kernels, ReductionsOfEveryLength) {
  for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kProduct, ReduceOp::kMax, ReduceOp::kMin}) {
    Builder builder = NewBuilder();
    std::vector<Value> outputs;
    for (int length = 1; length <= 140; length += length < 34 ? 1 : 15) {
      const Value x = NewInput(builder, {length, 35 - length % 34});
      outputs.push_back(ReduceAxes(builder, op, x, {0}));
      outputs.push_back(ReduceAxes(builder, op, x, {1}));
    }
    ExpectRight(Returning(builder, outputs));
  }
}

Cell CellOfKind(int kind, bool linear_before_reset) {
  Cell cell = {.kind = static_cast<CellKind>(kind), .linear_before_reset = linear_before_reset};
  if (cell.kind == CellKind::kRnn) cell.activations[0].kind = ActivationKind::kTanh;
  return cell;
}

TEST_P(Kernels, CellsOfEverySize) {
  for (int hidden = 1; hidden <= 36; ++hidden) {
    SCOPED_TRACE(hidden);
    const Cell cell = CellOfKind(hidden % 3, hidden % 2 == 0);
    const int steps = hidden < 4 ? 55 : Between(1, 4);
    const int batch = Between(1, 3);
    const int width = Between(1, 20);
    const int sums = cell.gates() * hidden;
    Builder builder = NewBuilder();
    LayerInputs inputs = {
        .x = NewInput(builder, {steps, batch, width}),
        .w = hidden % 5 == 0 ? NewInput(builder, {sums, width}) : Weights({sums, width}),
        .r = hidden % 7 == 0 ? NewInput(builder, {sums, hidden}) : Weights({sums, hidden}, 0.3F),
        .bias = Weights({2 * sums}),
        .h = NewInput(builder, {batch, hidden})};
    if (hidden % 4 == 0) {
      const Value share = Apply(builder, MapOp::kAbs, {NewInput(builder, {batch})});
      inputs.lengths = Apply(builder, MapOp::kRound,
                             {Apply(builder, MapOp::kMul, {share, Value::Scalar(steps)})});
    }
    const LayerOutputs outputs = Recur(builder, cell, Between(0, 1) == 1, inputs);
    ExpectRight(Returning(builder, {outputs.y, outputs.h, outputs.c}));
  }
}

TEST_P(Kernels, StacksOfSmallCells) {
  for (int seed = 0; seed < 6; ++seed) {
    Builder builder = NewBuilder();
    std::vector<Value> values = {NewInput(builder, {Between(2, 60), Between(1, 2), 3})};
    for (int layer = 0; layer < 5; ++layer) {
      const Value x = values[Between(std::max(layer - 1, 0), layer)];
      const int hidden = Between(1, 33);
      const Cell cell = CellOfKind(Between(0, 2), true);
      const int sums = cell.gates() * hidden;
      const LayerInputs inputs = {x, Weights({sums, x.shape()[2]}, 0.3F),
                                  Weights({sums, hidden}, 0.3F), Weights({2 * sums})};
      values.push_back(Recur(builder, cell, Between(0, 3) == 0, inputs).y);
    }
    ExpectRight(Returning(builder, {values[3], values[4], values[5]}));
  }
}

TEST_P(Kernels, ALoneRowSkipsItsZeros) {
  for (const float threshold : {-2.0F, 0.0F, 2.0F}) {
    Builder builder = NewBuilder();
    const Value shifted =
        Apply(builder, MapOp::kSub, {NewInput(builder, {1, 101}), Value::Scalar(threshold)});
    const Value x = Apply(builder, MapOp::kMax, {shifted, Value::Scalar(0)});
    ExpectRight(Returning(builder, {MatMul(builder, x, Weights({101, 170}))}));
  }
}

TEST_P(Kernels, ProductsOfTwoStreamValues) {
  const std::vector<Shape> sizes = {{2, 5, 7, 19},  {4, 16, 16, 5},  {2, 3, 70, 65},
                                    {3, 37, 9, 21}, {1, 1, 40, 150}, {1, 150, 40, 1},
                                    {2, 40, 1, 40}, {1, 2, 130, 140}};
  for (const Shape& size : sizes) {
    const auto [count, m, k, n] = std::tuple(size[0], size[1], size[2], size[3]);
    Builder builder = NewBuilder();
    const Value a = NewInput(builder, {count, m, k});
    const Value b = NewInput(builder, {count, k, n});
    const Value scores = MatMul(builder, a, b);
    const Value repeated = Expand(builder, NewInput(builder, {1, 1, n}), {1, k, n});
    const Value padded = Pad(builder, Slice(builder, b, 2, 1, n - 1), 2, 0, 1, Value::Scalar(2));
    ExpectRight(Returning(builder,
                          {scores, MatMul(builder, Apply(builder, MapOp::kTanh, {scores}), b, true),
                           MatMul(builder, a, repeated), MatMul(builder, a, padded)}));
  }
}

TEST_P(Kernels, Lookups) {
  Builder builder = NewBuilder();
  const Value scaled = Apply(builder, MapOp::kMul, {NewInput(builder, {3}), Value::Scalar(9)});
  const Value index = Cast(builder, scaled, DataType::kInt64);
  const Value of_data = TakeRows(builder, NewInput(builder, {9, 5}), index);
  ExpectRight(Returning(builder, {TakeRows(builder, Weights({9, 21}), index), of_data}));
}

}  // namespace
}  // namespace runnel

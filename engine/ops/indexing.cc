// Gathers and scatters. With constant indices they are mere movement.
#include <algorithm>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/by_data.h"
#include "engine/algebra/movement.h"
#include "engine/ops/families.h"

namespace runnel {
namespace {

void CheckIsInteger(const Expr& index) {
  if (IsFloat(index.type())) Refuse("its indices are floating-point; expected integers");
}

// Counts negative indices from `size`. One out of range fails the chunk, or the load.
Expr Resolve(const Expr& index, int64_t size) {
  CheckIsInteger(index);
  if (!index.IsConstant()) {
    CheckRange("the size of an axis that data indexes", size, 0, kMaxExactInteger);
    // Rounding brings no index into range.
    const Expr given = index.ToFloat();
    Require(index.builder(), And(LessOrEqual(-size, given), Less(given, size)),
            absl::StrCat("an index is out of range for ", size, " elements"));
    const Expr inside =
        Clamp(Where(Less(given, 0), given + size, given), 0, std::max<int64_t>(size - 1, 0));
    return index.With(Retype(inside, DataType::kInt64));
  }
  index.builder().Reserve(index.shape());
  std::vector<int64_t> positions = index.ints();
  for (int64_t& position : positions) {
    if (position < -size || position >= size) {
      // In a branch or a trip that may not run, this is no fault yet.
      Require(index.builder(), Value::Scalar(0, DataType::kBool),
              absl::StrCat("index ", position, " is out of range for ", size, " elements"));
      return index.ZerosOf(index.shape()).Cast(DataType::kInt64);
    }
    if (position < 0) position += size;
  }
  return index.With(Value::Ints(index.shape(), std::move(positions)));
}

Expr Gather(const Expr& x, int axis, const Expr& index) {
  CheckIsInteger(index);
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), index.shape().begin(), index.shape().end());
  if (x.dim(axis) == 0) {
    Resolve(index, 0);
    return x.ZerosOf(shape);
  }
  if (index.IsConstant()) return x.Take(axis, Resolve(index, x.dim(axis)).ints()).Reshape(shape);
  const Value rows = TakeRows(x.builder(), x.MoveAxis(axis, 0), index.Flatten());
  return x.With(rows).MoveAxis(0, axis).Reshape(shape);
}

// The offset in `x` that each element of `index` names, as GatherElements reads it.
Expr ElementOffsets(const Expr& x, int axis, const Expr& index) {
  CheckRange("the rank of the indices", index.rank(), x.rank(), x.rank());
  const std::vector<int64_t> strides = Strides(x.shape());
  Expr base = index.With(Value::Ints({}, {0}));
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    CheckRange("a size of the indices", index.dim(other), 0, x.dim(other));
    base = base + index.Positions(other) * strides[other];
  }
  return Resolve(index, x.dim(axis)) * strides[axis] + base;
}

struct Rows {
  Expr table;
  Expr index;
};

// Views `x` as a table whose rows the tuples in `index` name, as GatherND reads them.
Rows TupleRows(const Expr& x, const Expr& index, int batch_axes) {
  const int last = index.Axis(-1);
  const int depth =
      CheckRange("an index tuple's length", index.dim(last), 0, x.rank() - batch_axes);
  Expr row = index.With(Value::Ints({}, {0}));
  for (int axis = 0; axis < batch_axes; ++axis) {
    CheckRange("a batch size of the indices", index.dim(axis), x.dim(axis), x.dim(axis));
    row = row * x.dim(axis) + index.Positions(axis).Squeeze(last);
  }
  for (int i = 0; i < depth; ++i) {
    const int64_t size = x.dim(batch_axes + i);
    row = row * size + Resolve(index.At(last, i), size);
  }
  Shape shape(x.shape().begin() + batch_axes + depth, x.shape().end());
  shape.insert(shape.begin(), x.Count(0, batch_axes + depth));
  return {x.Reshape(shape), row.Expand({index.shape().begin(), index.shape().end() - 1})};
}

// Rows `rows` of `table` become `updates`. Of two for one row, the later holds.
Expr Replace(const Expr& table, const std::vector<int64_t>& rows, const Expr& updates) {
  std::vector<int64_t> sources = Iota(0, table.builder().Reserve({table.dim(0)}));
  for (size_t i = 0; i < rows.size(); ++i) sources[rows[i]] = table.dim(0) + i;
  return Concat({table, updates}, 0).Take(0, sources);
}

// Updates of one row go into successive rounds, each of which is one element-wise step.
Expr Accumulate(Expr table, const std::vector<int64_t>& rows, const Expr& updates, MapOp how) {
  struct Round {
    std::vector<int64_t> rows, updates;
  };
  std::vector<Round> rounds;
  std::vector<size_t> hits(table.builder().Reserve({table.dim(0)}));
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t round = hits[rows[i]]++;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round].rows.push_back(rows[i]);
    rounds[round].updates.push_back(i);
  }
  for (const Round& round : rounds) {
    table = Replace(table, round.rows,
                    Apply(how, table.Take(0, round.rows), updates.Take(0, round.updates)));
  }
  return table;
}

// `table` is [rows,width], `rows` [count] and `updates` [count,width].
Expr ScatterRows(Expr table, const Expr& rows, const Expr& updates, std::optional<MapOp> how) {
  if (table.size() == 0) return table;
  if (rows.IsConstant()) {
    return how ? Accumulate(table, rows.ints(), updates, *how)
               : Replace(table, rows.ints(), updates);
  }
  return table.With(PutRows(table.builder(), table, rows, updates, how));
}

Expr ScatterInto(const Op& op, const Expr& x, const Rows& target, const Expr& updates) {
  const Expr table =
      target.table.Reshape({target.table.dim(0), target.table.Count(1, target.table.rank())});
  const Expr rows = target.index.Flatten();
  const Expr values = updates.Reshape({rows.size(), table.dim(1)});
  const auto mode = op.Choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  const std::optional<MapOp> how = mode == "none"  ? std::optional<MapOp>()
                                   : mode == "mul" ? MapOp::kMul
                                   : mode == "max" ? MapOp::kMax
                                   : mode == "min" ? MapOp::kMin
                                                   : MapOp::kAdd;
  const Expr result = ScatterRows(table, rows, values, how);
  if (mode != "mean") return result.Reshape(x.shape());
  const Expr one = op.Wrap(Value::Scalar(1));
  const Expr counts =
      ScatterRows(one.Expand({table.dim(0), 1}), rows, one.Expand({rows.size(), 1}), how);
  const Expr mean = result.ToReal() / counts;
  return (IsFloat(x.type()) ? mean : Apply(MapOp::kFloor, mean)).Cast(x.type()).Reshape(x.shape());
}

// The positions of the true elements of a constant.
std::vector<int64_t> TruePositions(const Expr& x) {
  const Expr mask = x.Cast(DataType::kBool);
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < mask.size(); ++i) {
    if (mask.ints()[i] != 0) positions.push_back(i);
  }
  return positions;
}

}  // namespace

Outputs LowerGather(const Op& op) {
  const Expr x = op.Input(0);
  return Gather(x, x.Axis(op.Int("axis", 0)), op.Input(1));
}

Outputs LowerGatherElements(const Op& op) {
  const Expr x = op.Input(0);
  return Gather(x.Flatten(), 0, ElementOffsets(x, x.Axis(op.Int("axis", 0)), op.Input(1)));
}

Outputs LowerGatherND(const Op& op) {
  const Expr index = op.Input(1);
  const int batch_axes = CheckRange("batch_dims", op.Int("batch_dims", 0), 0, index.rank() - 1);
  const Rows rows = TupleRows(op.Input(0), index, batch_axes);
  return Gather(rows.table, 0, rows.index);
}

Outputs LowerScatterElements(const Op& op) {
  const Expr x = op.Input(0);
  CheckShapeIs("updates", op.Input(2), op.Input(1).shape());
  const Expr offsets = ElementOffsets(x, x.Axis(op.Int("axis", 0)), op.Input(1));
  return ScatterInto(op, x, {x.Flatten(), offsets}, op.Input(2));
}

Outputs LowerScatterND(const Op& op) {
  const Expr x = op.Input(0);
  return ScatterInto(op, x, TupleRows(x, op.Input(1), 0), op.Input(2));
}

Outputs LowerOneHot(const Op& op) {
  const Expr given = op.Input(0).Cast(DataType::kInt64);
  const Expr index = given.Unsqueeze(given.NewAxis(op.Int("axis", -1)));
  const int64_t depth = op.builder().Reserve({CheckRange("depth", op.KnownInt(1), 1)});
  const Expr positions = op.Wrap(Value::Ints({depth}, Iota(0, depth)))
                             .Along(index.Axis(op.Int("axis", -1)), index.rank());
  const Expr values = op.Input(2).Reshape({2});
  const Expr hot = Equal(Where(Less(index, 0), index + depth, index), positions);
  return Where(hot, values.At(0, 1), values.At(0, 0));
}

Outputs LowerReverseSequence(const Op& op) {
  const Expr x = op.Input(0);
  const Axes axes = CheckAxes({op.Int("time_axis", 0), op.Int("batch_axis", 1)}, x.rank());
  const int time_axis = CheckRange("time_axis", axes[0], 0, 1);
  CheckRange("batch_axis", axes[1], 0, 1);
  const Expr rows = x.MoveAxis(time_axis, 0);
  const Expr lengths = op.Input(1).Cast(DataType::kInt64);
  CheckShapeIs("sequence_lens", lengths, {rows.dim(1)});
  Require(op.builder(), And(LessOrEqual(0, lengths), LessOrEqual(lengths, rows.dim(0))),
          absl::StrCat("a sequence length is not in 0 to ", rows.dim(0)));
  const Expr step = rows.Positions(0).Reshape({rows.dim(0), 1});
  const Expr source = Where(Less(step, lengths), lengths - step - 1, step);
  const Expr index = source * rows.dim(1) + lengths.Positions(0);
  const Expr table = rows.Reshape({rows.Count(0, 2), rows.Count(2, rows.rank())});
  return Gather(table, 0, index).Reshape(rows.shape()).MoveAxis(0, time_axis);
}

Outputs LowerCompress(const Op& op) {
  const auto* given = op.Find<int64_t>("axis");
  const Expr x = given != nullptr ? op.Input(0) : op.Input(0).Flatten();
  const std::vector<int64_t> kept = TruePositions(op.Known(1));
  return Gather(x, x.Axis(op.Int("axis", 0)), op.Wrap(Value::Ints({std::ssize(kept)}, kept)));
}

Outputs LowerNonZero(const Op& op) {
  const Expr x = op.Known(0);
  const std::vector<int64_t> found = TruePositions(x);
  if (x.rank() == 0) return op.Wrap(Value::Ints({0, std::ssize(found)}, {}));
  std::vector<Expr> coordinates;
  coordinates.reserve(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    coordinates.push_back(x.Positions(axis).Expand(x.shape()).Flatten().Take(0, found));
  }
  return Stack(coordinates, 0);
}

}  // namespace runnel

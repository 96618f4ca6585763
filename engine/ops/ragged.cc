#include "engine/ops/ragged.h"

#include <algorithm>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/by_data.h"
#include "engine/ops/table.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

Ragged WholeAlong(const Expr& x, int axis) {
  return {.padded = x, .axis = axis, .length = x.With(Value::Ints({}, {x.dim(axis)}))};
}

bool IsSameData(const Expr& a, const Expr& b) {
  return !a.IsConstant() && !b.IsConstant() && a.slots() == b.slots();
}

// Whether `longer` came of appending to `shorter`, so that its rows serve for both.
bool Extends(const Ragged& longer, const Ragged& shorter) {
  for (const Ragged* at = &longer; at != nullptr; at = at->before.get()) {
    if (IsSameData(at->padded, shorter.padded) && IsSameData(at->length, shorter.length)) {
      return true;
    }
  }
  return false;
}

// Nothing unless both are sequences, or tensors that differ along one axis at most.
std::optional<std::pair<Ragged, Ragged>> AsRaggedPair(const Item& a, const Item& b) {
  const auto is_sequence = [](const Item& item) {
    const auto* ragged = std::get_if<Ragged>(&item);
    return ragged != nullptr ? ragged->is_sequence : std::holds_alternative<Sequence>(item);
  };
  if (is_sequence(a) != is_sequence(b)) return std::nullopt;
  if (is_sequence(a)) {
    const auto* plain = std::get_if<Sequence>(&a);
    const Ragged model = AsRaggedSequence(plain != nullptr && plain->empty() ? b : a);
    return std::pair(AsRaggedSequence(a, &model), AsRaggedSequence(b, &model));
  }
  const Ragged* first = std::get_if<Ragged>(&a);
  const Ragged* second = std::get_if<Ragged>(&b);
  const Expr& x = first != nullptr ? first->padded : AsTensor(a);
  const Expr& y = second != nullptr ? second->padded : AsTensor(b);
  if (x.rank() != y.rank()) return std::nullopt;
  const int axis = first != nullptr ? first->axis
                   : second != nullptr
                       ? second->axis
                       : std::ranges::mismatch(x.shape(), y.shape()).in1 - x.shape().begin();
  return std::pair(first != nullptr ? *first : WholeAlong(x, axis),
                   second != nullptr ? *second : WholeAlong(y, axis));
}

Ragged Appended(const Ragged& sequence, const Expr& tensor) {
  const int64_t capacity = sequence.capacity() + (sequence.has_its_room ? 0 : 1);
  Ragged longer = WithCapacity(sequence, capacity);
  const Expr rows = longer.padded;
  CheckShapeIs("a tensor of a sequence whose length a stream's data decides", tensor,
               {rows.shape().begin() + 1, rows.shape().end()});
  if (sequence.has_its_room) {
    // The last row stays spare, since a branch that is not taken writes there too.
    Require(rows.builder(), Less(sequence.length, capacity - 1),
            absl::StrCat("the sequence grew past ", capacity - 1, " tensors"));
  }
  if (tensor.size() > 0) {
    const Expr at =
        rows.With(Value(DataType::kInt64, {1}, rows.builder().SlotsOf(sequence.length)));
    longer.padded = rows.With(PutRows(rows.builder(), rows.Reshape({capacity, tensor.size()}), at,
                                      tensor.Reshape({1, tensor.size()}), std::nullopt))
                        .Reshape(rows.shape());
  }
  longer.length = sequence.length + 1;
  longer.before = std::make_shared<const Ragged>(sequence);
  return longer;
}

Expr TensorAt(const Ragged& sequence, const Expr& given) {
  const Expr position = given.Reshape({}).Cast(DataType::kInt64);
  const Expr row = Where(Less(position, 0), position + sequence.length, position);
  Require(row.builder(), And(LessOrEqual(0, row), Less(row, sequence.length)),
          "the position is outside the sequence");
  return row.With(TakeRows(row.builder(), sequence.padded, Clamp(row, 0, sequence.capacity() - 1)));
}

Ragged Joined(const Op& op, const Ragged& sequence) {
  const bool stacks = op.Flag("new_axis");
  const Expr rows = sequence.padded;
  const int axis = (stacks ? rows : rows.At(0, 0)).Axis(op.Int("axis"));
  const Expr moved = rows.MoveAxis(0, axis);
  if (stacks) return {.padded = moved, .axis = axis, .length = sequence.length};
  Shape shape = moved.shape();
  const int64_t each = shape[axis + 1];
  shape[axis] *= each;
  shape.erase(shape.begin() + axis + 1);
  return {.padded = moved.Reshape(shape), .axis = axis, .length = sequence.length * each};
}

std::optional<Item> OnSequence(const Op& op, const Ragged& sequence) {
  const std::string& name = op.node().op;
  if (name == "SequenceLength") return sequence.length;
  if (name == "SequenceAt") return TensorAt(sequence, op.Input(1));
  if (name == "SequenceInsert" && !op.Has(2)) return Appended(sequence, op.Input(1));
  if (name == "ConcatFromSequence") return Joined(op, sequence);
  return std::nullopt;
}

// The node's result with `x` for its first input.
Expr LowerWith(const Op& op, const Expr& x) {
  // The node's own output is not set yet, so it can hold `x` meanwhile.
  Node node = op.node();
  node.inputs[0] = node.outputs[0];
  op.walk().Set(node.inputs[0], x);
  return AsTensor(FindOperator(node.op)->lower(Op(op.walk(), node)).items[0]);
}

// For a node that moves or casts elements. Its axis is the one that a longer input makes longer.
std::optional<Item> Moved(const Op& op, const Ragged& tensor) {
  const Ragged roomy = WithCapacity(tensor, std::max<int64_t>(tensor.capacity(), 2));
  const Expr result = LowerWith(op, roomy.padded);
  Shape longer = roomy.padded.shape();
  ++longer[tensor.axis];
  const Shape grown = LowerWith(op, roomy.padded.ZerosOf(longer)).shape();
  const auto axis = std::ranges::mismatch(result.shape(), grown).in1;
  if (axis == result.shape().end()) return std::nullopt;
  return Ragged{.padded = result,
                .axis = static_cast<int>(axis - result.shape().begin()),
                .length = tensor.length};
}

Expr RaggedShape(const Op& op, const Ragged& tensor) {
  // The shape of this stand-in is a mask of the ragged axis.
  Shape shape(tensor.padded.rank(), 0);
  shape[tensor.axis] = 1;
  const Expr is_ragged = LowerWith(op, tensor.padded.ZerosOf(shape)).Cast(DataType::kBool);
  return Where(is_ragged, tensor.length, LowerWith(op, tensor.padded));
}

// Tensors of known length, and then a ragged one.
std::optional<Item> Prefixed(const Op& op, const Ragged& last) {
  if (last.is_sequence || last.padded.Axis(op.Int("axis")) != last.axis) return std::nullopt;
  std::vector<Expr> parts;
  parts.reserve(op.input_count());
  for (int i = 0; i < op.input_count() - 1; ++i) parts.push_back(op.Input(i));
  parts.push_back(last.padded);
  const Expr whole = Concat(parts, last.axis);
  return Ragged{.padded = whole,
                .axis = last.axis,
                .length = last.length + (whole.dim(last.axis) - last.capacity())};
}

std::optional<Item> OnTensor(const Op& op, const Ragged& tensor) {
  const std::string& name = op.node().op;
  if (name == "Shape") return RaggedShape(op, tensor);
  for (const char* moves : {"Cast", "Squeeze", "Transpose", "Unsqueeze"}) {
    if (name == moves) return Moved(op, tensor);
  }
  return std::nullopt;
}

}  // namespace

Ragged AsRaggedSequence(const Item& sequence, const Ragged* like) {
  if (const auto* ragged = std::get_if<Ragged>(&sequence); ragged && ragged->is_sequence) {
    return *ragged;
  }
  const Sequence& tensors = AsSequence(sequence);
  if (tensors.empty() && like == nullptr) Refuse("the sequence is empty");
  Ragged ragged = WholeAlong(tensors.empty() ? like->padded.Slice(0, 0, 0) : Stack(tensors, 0), 0);
  ragged.is_sequence = true;
  return ragged;
}

Ragged WithCapacity(Ragged ragged, int64_t capacity) {
  Shape behind = ragged.padded.shape();
  behind[ragged.axis] = capacity - ragged.capacity();
  ragged.padded = Concat({ragged.padded, ragged.padded.ZerosOf(behind)}, ragged.axis);
  return ragged;
}

std::optional<Ragged> SelectRagged(const Expr& condition, const Item& yes, const Item& no) {
  const auto pair = AsRaggedPair(yes, no);
  if (!pair) return std::nullopt;
  const auto& [first, second] = *pair;
  const int64_t capacity = std::max(first.capacity(), second.capacity());
  const Ragged a = WithCapacity(first, capacity);
  const Ragged b = WithCapacity(second, capacity);
  if (a.axis != b.axis || a.padded.shape() != b.padded.shape()) return std::nullopt;
  Ragged result = a;
  result.length = Where(condition, a.length, b.length);
  result.has_its_room = a.has_its_room || b.has_its_room;
  if (Extends(first, second)) {
    result.before = std::make_shared<const Ragged>(second);
  } else if (Extends(second, first)) {
    result.padded = b.padded;
    result.before = std::make_shared<const Ragged>(first);
  } else {
    result.padded = Where(condition, a.padded, b.padded);
    result.before = nullptr;
  }
  return result;
}

std::optional<Outputs> LowerOnRagged(const Op& op) {
  const bool joins = op.node().op == "Concat";
  const Item item = op.InputItem(joins ? op.input_count() - 1 : 0);
  const auto* ragged = std::get_if<Ragged>(&item);
  if (ragged == nullptr) return std::nullopt;
  std::optional<Item> result = joins                 ? Prefixed(op, *ragged)
                               : ragged->is_sequence ? OnSequence(op, *ragged)
                                                     : OnTensor(op, *ragged);
  if (!result) return std::nullopt;
  return Outputs(std::vector{*std::move(result)});
}

}  // namespace runnel

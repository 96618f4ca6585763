#include "engine/algebra/by_data.h"

#include <algorithm>
#include <numeric>

namespace runnel {
namespace {

Best FoldBest(const Value& x, const Shape& shape, bool largest) {
  const std::vector<Datum> data = x.AsData(x.type());
  std::vector<Datum> values;
  std::vector<int64_t> positions;
  std::vector<int64_t> order(x.shape()[1]);
  for (int64_t row = 0; row < shape[0]; ++row) {
    const Datum* elements = data.data() + row * std::ssize(order);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](int64_t i) { return SortKey(elements[i], x.type(), largest); });
    for (const int64_t i : std::span(order).first(shape[1])) {
      values.push_back(elements[i]);
      positions.push_back(i);
    }
  }
  return {Value::FromData(shape, std::move(values), x.type()),
          Value::Ints(shape, std::move(positions))};
}

void CheckIsCountedExactly(int64_t count, const char* what) {
  if (count > kMaxExactInteger) Refuse("it has ", count, what, "; the limit is ", kMaxExactInteger);
}

}  // namespace

Best FindBest(Builder& builder, const Value& x, int64_t k, bool largest) {
  const Shape shape = {x.shape()[0], k};
  const int64_t count = builder.Reserve(shape);
  if (count == 0) return {Value::FromData(shape, {}, x.type()), Value::Ints(shape, {})};
  if (x.IsConstant()) return FoldBest(x.Plain(), shape, largest);
  CheckIsCountedExactly(x.shape()[1], " elements to choose from");
  const std::vector<Slots> outputs =
      builder.Emit(TopK{.x = x.slots(), .length = x.shape()[1], .k = k, .largest = largest},
                   {count, count}, {x.type(), DataType::kFloat32});
  return {{x.type(), shape, outputs[0]}, {DataType::kInt64, shape, outputs[1]}};
}

Value PutRows(Builder& builder, const Value& table, const Value& index, const Value& updates,
              std::optional<MapOp> op) {
  if (updates.size() == 0) return table;
  CheckIsCountedExactly(table.shape()[0], " places to write at");
  return builder.Emit(Scatter{.table = builder.SlotsOf(table),
                              .width = table.shape()[1],
                              .index = index.slots(),
                              .updates = builder.SlotsOf(updates),
                              .op = op,
                              .type = IsFloat(table.type()) ? HeldAs(table.type()) : table.type()},
                      table.type(), table.shape());
}

}  // namespace runnel

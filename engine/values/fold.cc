#include "engine/values/fold.h"

#include <cblas.h>

#include <algorithm>
#include <mutex>

#include "engine/error.h"

namespace runnel {
namespace {

Value FoldExactly(MapOp op, const std::vector<Value>& operands, DataType computed, DataType type) {
  std::vector<std::vector<Datum>> data;
  data.reserve(operands.size());
  for (const Value& operand : operands) data.push_back(operand.AsData(computed));
  const std::vector<Datum>& second = data[data.size() / 2];
  const bool divides = !IsFloat(computed) && (op == MapOp::kDiv || op == MapOp::kFmod);
  if (divides && std::ranges::count(second, 0) > 0) Refuse("integer division by zero");
  std::vector<Datum> results(second.size());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = CastDatum(EvaluateExactly(op, computed, data[0][i], second[i], data.back()[i]),
                           computed, type);
  }
  return Value::FromData(operands[0].shape(), std::move(results), type);
}

// Combines the elements of each of `rows` equal runs of `values`, none of them empty.
template <class T, class Combine>
std::vector<T> CombineRuns(const std::vector<T>& values, int64_t rows, Combine combine) {
  std::vector<T> results(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t length = std::ssize(values) / rows;
    results[row] = values[row * length];
    for (int64_t i = 1; i < length; ++i) {
      results[row] = combine(results[row], values[row * length + i]);
    }
  }
  return results;
}

}  // namespace

int64_t Truncate(double value) {
  return CastDatum(DatumOf(value), DataType::kFloat64, DataType::kInt64);
}

IntegerRange RangeOf(DataType type) {
  switch (type) {
    case DataType::kBool:
      return {0, 1};
    case DataType::kUint8:
      return {0, UINT8_MAX};
    case DataType::kInt8:
      return {INT8_MIN, INT8_MAX};
    case DataType::kUint16:
      return {0, UINT16_MAX};
    case DataType::kInt16:
      return {INT16_MIN, INT16_MAX};
    case DataType::kUint32:
      return {0, UINT32_MAX};
    case DataType::kInt32:
      return {INT32_MIN, INT32_MAX};
    case DataType::kUint64:
      return {0, INT64_MAX};
    default:
      return {INT64_MIN, INT64_MAX};
  }
}

DataType ComputedAs(MapOp op, const std::vector<Value>& operands) {
  const DataType type = operands[op == MapOp::kWhere ? 1 : 0].type();
  if (IsFloat(type)) return HeldAs(type);
  return IsFloat(operands.back().type()) ? DataType::kFloat64 : type;
}

Value FoldMap(MapOp op, const std::vector<Value>& operands, DataType type) {
  const DataType computed = ComputedAs(op, operands);
  if (computed != DataType::kFloat32) return FoldExactly(op, operands, computed, type);
  std::vector<float> results = *operands[0].AsFloats();
  const SharedFloats second = operands[operands.size() / 2].AsFloats();
  const SharedFloats third = operands.size() == 3 ? operands[2].AsFloats() : second;
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = Evaluate(op, results[i], (*second)[i], (*third)[i]);
  }
  if (IsFloat(type)) return Value::Floats(operands[0].shape(), std::move(results), type);
  return FoldCast(Value::Floats(operands[0].shape(), std::move(results)), type);
}

Value FoldCast(const Value& x, DataType type) {
  if (type == DataType::kFloat32) return {type, x.shape(), x.AsFloats()};
  return Value::FromData(x.shape(), x.AsData(type), type);
}

Value FoldRows(ReduceOp op, const Value& x) {
  const int64_t rows = x.shape()[0];
  const MapOp combiner = Combiner(op);
  const DataType type = x.type();
  if (IsFloat(type) && !IsExact(type)) {
    const auto combine = [&](float a, float b) { return Evaluate(combiner, a, b); };
    return Value::Floats({rows}, CombineRuns(x.floats(), rows, combine), type);
  }
  const auto combine = [&](Datum a, Datum b) { return EvaluateExactly(combiner, type, a, b); };
  return Value::FromData({rows}, CombineRuns(x.AsData(type), rows, combine), type);
}

Value FoldProduct(const Value& a, const Value& b) {
  // OpenBLAS's own threads would compete with the workers, and could change the order of sums.
  static std::once_flag once;
  std::call_once(once, openblas_set_num_threads, 1);
  const Shape shape = {a.shape()[0], a.shape()[1], b.shape()[2]};
  const int64_t m = shape[1];
  const int64_t k = a.shape()[2];
  const int64_t n = shape[2];
  const SharedFloats left = a.AsFloats();
  const SharedFloats right = b.AsFloats();
  std::vector<float> out(ElementCount(shape));
  for (int64_t i = 0; i < shape[0]; ++i) {
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, left->data() + i * m * k, k,
                right->data() + i * k * n, n, 0, out.data() + i * m * n, n);
  }
  return Value::Floats(shape, std::move(out));
}

}  // namespace runnel

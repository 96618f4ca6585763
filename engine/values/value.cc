#include "engine/values/value.h"

#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "engine/values/fold.h"

namespace runnel {
namespace {

template <class To, class From>
std::shared_ptr<const std::vector<To>> Converted(const std::vector<From>& values) {
  return std::make_shared<const std::vector<To>>(values.begin(), values.end());
}

}  // namespace

Value::Value() : Value(Floats({0}, {})) {}

Value::Value(DataType type, Shape shape, Elements elements)
    : type_(type), shape_(std::move(shape)), elements_(std::move(elements)) {
  const bool is_double = type == DataType::kFloat64;
  if (is_double && IsConstant() && !std::holds_alternative<SharedDoubles>(elements_)) {
    elements_ = Converted<double>(floats());
  }
  const int64_t count = is_double && IsConstant() ? std::ssize(doubles())
                        : !IsConstant()           ? slots().size()
                        : weights() != nullptr    ? weights()->size()
                        : IsFloat(type)           ? std::ssize(floats())
                                                  : std::ssize(ints());
  if (std::ranges::any_of(shape_, [](int64_t size) { return size < 0; }) || count != size()) {
    Refuse(count, " elements cannot have shape ", ShapeText(shape_));
  }
}

Value Value::Floats(Shape shape, std::vector<float> values, DataType type) {
  return {type, std::move(shape), std::make_shared<const std::vector<float>>(std::move(values))};
}

Value Value::Ints(Shape shape, std::vector<int64_t> values, DataType type) {
  return {type, std::move(shape), std::make_shared<const std::vector<int64_t>>(std::move(values))};
}

Value Value::FromData(Shape shape, std::vector<Datum> data, DataType type) {
  if (!IsFloat(type)) return Ints(std::move(shape), std::move(data), type);
  std::vector<double> values(data.size());
  std::ranges::transform(data, values.begin(), DoubleOf);
  if (type != DataType::kFloat64) return {type, std::move(shape), Converted<float>(values)};
  return {type, std::move(shape), std::make_shared<const std::vector<double>>(std::move(values))};
}

Value Value::Scalar(double value, DataType type) {
  if (type == DataType::kFloat64) return FromData({}, {DatumOf(value)}, type);
  if (IsFloat(type)) return Floats({}, {static_cast<float>(value)}, type);
  return Ints({}, {Truncate(value)}, type);
}

Value Value::FromTensor(const TensorView& tensor) {
  Shape shape(tensor.shape.begin(), tensor.shape.end());
  const size_t width = ByteSize(tensor.type);
  const size_t count = tensor.bytes.size() / width;
  if (IsFloat(tensor.type) && !IsExact(tensor.type)) {
    std::vector<float> values(count);
    ToFloats(tensor.type, tensor.bytes.data(), values);
    return Floats(std::move(shape), std::move(values), tensor.type);
  }
  std::vector<Datum> data(count);
  for (size_t i = 0; i < count; ++i) data[i] = ReadDatum(tensor.type, &tensor.bytes[i * width]);
  return FromData(std::move(shape), std::move(data), tensor.type);
}

const Weights* Value::weights() const {
  const auto* held = std::get_if<SharedWeights>(&elements_);
  return held != nullptr ? held->get() : nullptr;
}

const std::vector<float>& Value::floats() const {
  if (weights() != nullptr && IsFloat(type_)) return weights()->KeptFloats();
  if (const auto* held = std::get_if<SharedFloats>(&elements_)) return **held;
  Refuse("expected a floating-point constant");
}

const std::vector<double>& Value::doubles() const {
  if (const auto* held = std::get_if<SharedDoubles>(&elements_)) return **held;
  Refuse("expected a float64 constant");
}

const std::vector<int64_t>& Value::ints() const {
  if (weights() != nullptr && !IsFloat(type_)) return weights()->KeptInts();
  if (const auto* held = std::get_if<SharedInts>(&elements_)) return **held;
  Refuse("expected an integer constant");
}

const Slots& Value::slots() const {
  if (const auto* held = std::get_if<Slots>(&elements_)) return *held;
  Refuse("expected a stream's data, found a constant");
}

bool Value::IsExactInFloat() const {
  if (!IsConstant() || !IsExact(type_)) return true;
  if (IsFloat(type_)) {
    return std::ranges::all_of(doubles(), [](double value) {
      // A run flushes denormal floats to zero.
      const auto rounded = static_cast<float>(value);
      return rounded == value && std::fpclassify(rounded) != FP_SUBNORMAL;
    });
  }
  const int64_t least = type_ == DataType::kUint64 ? 0 : -kMaxExactInteger;
  return std::ranges::all_of(
      ints(), [&](int64_t value) { return value >= least && value <= kMaxExactInteger; });
}

std::vector<Datum> Value::AsData(DataType type) const {
  std::vector<Datum> data(size());
  if (type_ == DataType::kFloat64) {
    std::ranges::transform(doubles(), data.begin(), DatumOf);
  } else if (IsFloat(type_)) {
    std::ranges::transform(floats(), data.begin(), DatumOf);
  } else {
    data = ints();
  }
  for (Datum& datum : data) datum = CastDatum(datum, type_, type);
  return data;
}

SharedFloats Value::AsWords(DataType type) const {
  if (!IsExact(type)) return AsFloats();
  std::vector<float> words(2 * size());
  ToWords(DataType::kInt64, AsData(type).data(), words);
  return std::make_shared<const std::vector<float>>(std::move(words));
}

SharedFloats Value::AsFloats() const {
  if (weights() != nullptr) return weights()->ReadAll();
  if (const auto* held = std::get_if<SharedFloats>(&elements_)) return *held;
  if (type_ == DataType::kFloat64) return Converted<float>(doubles());
  if (type_ == DataType::kUint64) return Converted<float>(*Converted<uint64_t>(ints()));
  return Converted<float>(ints());
}

SharedWeights Value::AsWeights() const {
  return weights() != nullptr ? std::get<SharedWeights>(elements_) : WeightsOf(AsFloats());
}

Value Value::Plain() const {
  if (weights() == nullptr) return *this;
  const SharedFloats values = AsFloats();
  if (IsFloat(type_)) return {type_, shape_, values};
  return Ints(shape_, {values->begin(), values->end()}, type_);
}

}  // namespace runnel

#include "engine/program/value.h"

#include <algorithm>
#include <cstring>

#include "engine/program/error.h"
#include "engine/program/fold.h"

namespace runnel {
namespace {

template <class T>
void ReadInts(std::span<const std::byte> bytes, std::vector<int64_t>& out) {
  for (size_t i = 0; i < out.size(); ++i) {
    T element;
    std::memcpy(&element, &bytes[i * sizeof(T)], sizeof(T));
    out[i] = static_cast<int64_t>(element);
  }
}

}  // namespace

Value::Value() : Value(Floats({0}, {})) {}

Value::Value(DataType type, Shape shape, Elements elements)
    : type_(type), shape_(std::move(shape)), elements_(std::move(elements)) {
  const int64_t count = !IsConstant()          ? slots().size()
                        : weights() != nullptr ? weights()->size()
                        : IsFloat(type)        ? std::ssize(floats())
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

Value Value::Scalar(double value, DataType type) {
  if (IsFloat(type)) return Floats({}, {static_cast<float>(value)}, type);
  return Ints({}, {Truncate(value)}, type);
}

Value Value::FromTensor(const TensorView& tensor) {
  Shape shape(tensor.shape.begin(), tensor.shape.end());
  const size_t width = ByteSize(tensor.type);
  const size_t count = tensor.bytes.size() / width;
  if (IsFloat(tensor.type)) {
    std::vector<float> values(count);
    ToFloats(tensor.type, tensor.bytes.data(), values);
    return Floats(std::move(shape), std::move(values), tensor.type);
  }
  std::vector<int64_t> values(count);
  if (width == 8) {
    ReadInts<int64_t>(tensor.bytes, values);
  } else if (tensor.type == DataType::kInt32) {
    ReadInts<int32_t>(tensor.bytes, values);
  } else if (tensor.type == DataType::kUint32) {
    ReadInts<uint32_t>(tensor.bytes, values);
  } else {
    std::vector<float> exact(count);
    ToFloats(tensor.type, tensor.bytes.data(), exact);
    std::ranges::copy(exact, values.begin());
  }
  return Ints(std::move(shape), std::move(values), tensor.type);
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
  return !std::holds_alternative<SharedInts>(elements_) ||
         std::ranges::all_of(ints(), [](int64_t value) {
           return value >= -kMaxExactInteger && value <= kMaxExactInteger;
         });
}

SharedFloats Value::AsFloats() const {
  if (weights() != nullptr) return weights()->ReadAll();
  if (const auto* held = std::get_if<SharedFloats>(&elements_)) return *held;
  return std::make_shared<const std::vector<float>>(ints().begin(), ints().end());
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

// A tensor of one stream while a model is compiled: known numbers, or the slots that will hold
// them.
#pragma once

#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "engine/datum.h"
#include "engine/tensor.h"
#include "engine/values/slots.h"
#include "engine/values/weights.h"

namespace runnel {

using SharedDoubles = std::shared_ptr<const std::vector<double>>;
using SharedInts = std::shared_ptr<const std::vector<int64_t>>;

// Immutable, row-major, and cheap to copy. A plain constant of float64 is held as double, one of
// another floating-point type as float, and any other as int64. One that comes from a large tensor
// of the file is held as weights.
class Value {
 public:
  using Elements = std::variant<SharedFloats, SharedDoubles, SharedInts, SharedWeights, Slots>;

  // An empty float32 vector.
  Value();
  Value(DataType type, Shape shape, Elements elements);
  static Value Floats(Shape shape, std::vector<float> values, DataType type = DataType::kFloat32);
  static Value Ints(Shape shape, std::vector<int64_t> values, DataType type = DataType::kInt64);
  static Value FromData(Shape shape, std::vector<Datum> data, DataType type);
  static Value Scalar(double value, DataType type = DataType::kFloat32);
  static Value FromTensor(const TensorView& tensor);

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return ElementCount(shape_); }
  const Elements& elements() const { return elements_; }

  bool IsConstant() const { return !std::holds_alternative<Slots>(elements_); }
  // Null unless the value is held as weights.
  const Weights* weights() const;
  // Each throws ModelError unless the value is of that kind. Weights keep the copy that the first
  // two make, so code that may meet large ones reads them through Plain or AsFloats.
  const std::vector<float>& floats() const;
  const std::vector<double>& doubles() const;
  const std::vector<int64_t>& ints() const;
  const Slots& slots() const;
  // A constant of any type, as floats.
  SharedFloats AsFloats() const;
  SharedWeights AsWeights() const;
  // The same value, not held as weights.
  Value Plain() const;
  // A constant of any type, cast to `type`.
  std::vector<Datum> AsData(DataType type) const;
  // The same, as words.
  SharedFloats AsWords(DataType type) const;
  // False for a constant that holds an integer past kMaxExactInteger, or a double that no float is.
  bool IsExactInFloat() const;

 private:
  DataType type_;
  Shape shape_;
  Elements elements_;
};

}  // namespace runnel

// A read-only tensor that shares its memory, which may be a mapped file.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/datum.h"
#include "engine/tensor.h"

namespace runnel {

struct Array {
  DataType type = DataType::kFloat32;
  Shape shape;
  // Row-major and little-endian. Valid while a copy of `owner` lives.
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

template <class Element>
Array OwningArray(DataType type, Shape shape, std::vector<Element> elements) {
  auto owner = std::make_shared<const std::vector<Element>>(std::move(elements));
  return {type, std::move(shape), std::as_bytes(std::span(*owner)), owner};
}

// Whether `datum`, of `type`, is a value of `integer_type`. A float too large to tell one integer
// from the next is none.
bool Holds(DataType integer_type, Datum datum, DataType type);
// The same values as `type`. Floats are rounded; a value that an integer type lacks is an error.
absl::StatusOr<Array> Convert(const Array& array, DataType type);

// As float32. Samples of int16 are PCM, and are scaled to [-1, 1).
Array AsSamples(const Array& array);

std::vector<float> Floats(const TensorView& tensor);
// With no rounding, as datum.h lays elements out; and back.
std::vector<float> Words(const TensorView& tensor);
Array ArrayOfWords(DataType type, Shape shape, std::vector<float> words);

// With the fewest digits that read back as the same number.
void AppendNumber(Datum datum, DataType type, std::string& text);

// Turns `[first, second, rest]` into `[second, first, rest]`.
std::vector<float> SwapLeadingAxes(std::vector<float> values, int64_t first, int64_t second);

}  // namespace runnel

// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor.h"

namespace runnel {

struct NpyContents {
  DataType type = DataType::kFloat32;
  Shape shape;
  // Part of the file.
  std::span<const std::byte> as_stored;
  // Row-major and little-endian, unless the file has them so.
  std::vector<std::byte> reordered;

  TensorView view() const { return {type, shape, reordered.empty() ? as_stored : reordered}; }
};

// Reads any order and byte order. An error's message goes on from the file's name.
absl::StatusOr<NpyContents> DecodeNpy(std::string_view file);

// What precedes the elements. Its length depends only on the rank, so that a writer can fill in
// the sizes last. NumPy has no bfloat16.
std::string NpyHeader(DataType type, std::span<const int64_t> shape);

}  // namespace runnel

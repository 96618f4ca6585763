// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>

#include "cli/formats/array.h"

namespace runnel {

// Reads any order and byte order. A row-major, little-endian array shares the memory of `file`.
absl::StatusOr<Array> ParseNpy(const Array& file);
absl::StatusOr<Array> ReadNpy(const std::string& path);

// What precedes the elements. Its length depends only on the rank, so that a writer can fill in
// the sizes last. NumPy has no bfloat16.
std::string NpyHeader(DataType type, std::span<const int64_t> shape);

}  // namespace runnel

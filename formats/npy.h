// Arrays from .npy files.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "formats/array.h"

namespace runnel {

// A row-major, little-endian array shares the memory of `file`.
absl::StatusOr<Array> ParseNpy(const Array& file);
absl::StatusOr<Array> ReadNpy(const std::string& path);

}  // namespace runnel

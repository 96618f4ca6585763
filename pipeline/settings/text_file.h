#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace runnel {

// Reads a configuration or a secret, of at most 1 MiB, with no UTF-8 byte-order mark and with '\n'
// for every line end. An error starts with the path.
absl::StatusOr<std::string> ReadTextFile(const std::string& path);

}  // namespace runnel

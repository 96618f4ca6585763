// Names the formats that people bring and the command does not read.
#pragma once

#include <absl/status/status.h>

#include <string>

namespace runnel {

// Fails if the file starts as one of them does, such as Parquet or a workbook.
absl::Status RefuseUnreadFormat(const std::string& path);
// For a file that did not open as audio: the same, and also if its name is not a recording's.
absl::Status RefuseUnlessNamedAsAudio(const std::string& path);

}  // namespace runnel

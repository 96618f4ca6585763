// Reads parts of a model's files while it loads. They are not mapped, since a file that someone
// overwrites would then crash the process, or change its answers.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "engine/values/weight_pool.h"

namespace runnel {

struct FileReader {
  int64_t size = 0;
  // Throws ModelError once the file differs from what it was.
  OffsetReader read;
};

// Messages call the file `name`. One that is `kept_open` may be deleted or renamed meanwhile; a
// model may have too many for all to be. Throws ModelError.
FileReader OpenFile(const std::filesystem::path& path, const std::string& name, bool kept_open);

FileReader InMemory(std::string bytes);

// `read`, counting from `offset`.
OffsetReader From(OffsetReader read, int64_t offset);

}  // namespace runnel

#include "formats/npy.h"

#include <absl/strings/str_cat.h>

#include "engine/npy.h"
#include "formats/file.h"

namespace runnel {

absl::StatusOr<Array> ParseNpy(const Array& file) {
  absl::StatusOr<NpyContents> npy = DecodeNpy(AsText(file.bytes));
  if (!npy.ok()) return npy.status();
  if (npy->reordered.empty()) return Array{npy->type, npy->shape, npy->as_stored, file.owner};
  return OwningArray(npy->type, npy->shape, std::move(npy->reordered));
}

absl::StatusOr<Array> ReadNpy(const std::string& path) {
  absl::StatusOr<Array> array = MapFile(path);
  if (!array.ok()) return array;
  array = ParseNpy(*array);
  if (array.ok()) return array;
  return absl::InvalidArgumentError(absl::StrCat(path, " ", array.status().message()));
}

}  // namespace runnel

#include "engine/onnx/external_data.h"

#include <algorithm>
#include <system_error>

#include "engine/error.h"

namespace runnel {
namespace {

namespace fs = std::filesystem;

bool IsInside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// In a Hugging Face cache, each file of a snapshot is a link to REPOSITORY/blobs/HASH. That may be
// a link again, to CACHE/blobs/PREFIX/HASH, which all repositories share. Both paths are real ones.
bool IsStoredWith(const fs::path& data, const fs::path& model) {
  if (IsInside(data, model.parent_path())) return true;
  const fs::path store = data.parent_path().parent_path();
  std::error_code error;
  return IsInside(model, store.parent_path()) &&
         fs::exists(store / ".huggingface-shared-blobs", error);
}

}  // namespace

fs::path LocateExternalData(const fs::path& model, const std::string& location) {
  std::error_code error;
  const fs::path real_model = fs::canonical(model, error);
  if (error) Refuse("cannot read the file: ", error.message());
  const fs::path folder = fs::canonical(model.parent_path(), error);
  const fs::path named = (folder / location).lexically_normal();
  fs::path data = fs::canonical(folder / location, error);
  const bool found = !error;
  const bool allowed = IsInside(found ? data : named, folder) ||
                       (found && IsInside(named, folder) && IsStoredWith(data, real_model));
  if (fs::path(location).is_absolute() || !allowed) {
    Refuse("external data '", location, "' lies outside the model's folder; copy it in");
  }
  if (!found || !fs::is_regular_file(data, error)) {
    Refuse("external data '", location, "' is missing; put that file beside the model");
  }
  return data;
}

}  // namespace runnel

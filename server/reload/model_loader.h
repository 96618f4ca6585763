// Brings a catalog in line with the models on disk.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "server/streams/catalog.h"
#include "server/streams/served_model.h"

namespace runnel {

struct ModelSource {
  std::string name;
  int64_t version = 1;
  std::string path;
  ModelSettings settings;
};

// Covers the file, and external data under the names that exporters give it.
std::string ModelStamp(const std::string& path);

// For one thread at a time. The catalog must outlive it.
class ModelLoader {
 public:
  explicit ModelLoader(Catalog& catalog) : catalog_(catalog) {}

  // Loads and warms up what is new or changed (with `reread`, everything), logs what it found, and
  // only then swaps the catalog. Where a file fails, the old versions of its model stay. The error
  // has a line for each such file.
  absl::Status Load(const std::vector<ModelSource>& sources, bool reread = false);

 private:
  struct Loaded {
    ModelSettings settings;
    std::string stamp;
    std::shared_ptr<const ServedModel> model;
  };
  using ByNameAndVersion = std::map<std::pair<std::string, int64_t>, Loaded>;

  absl::StatusOr<Loaded> Refresh(const ModelSource& source, bool reread) const;
  void Publish(ByNameAndVersion models);

  Catalog& catalog_;
  ByNameAndVersion loaded_;
};

}  // namespace runnel

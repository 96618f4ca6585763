// Brings a catalog in line with the models on disk.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/served_model.h"
#include "server/catalog/catalog.h"
#include "server/memory/budget.h"

namespace runnel {

struct ModelSource {
  std::string name;
  int64_t version = 1;
  std::string path;
  ModelSettings settings;
};

// Covers the file, and external data under the names that exporters give it, which may arrive after
// a model has failed to load for want of it.
std::string ModelStamp(const std::string& path);

// For one thread at a time. The catalog must outlive it.
class ModelLoader {
 public:
  ModelLoader(Catalog& catalog, std::shared_ptr<MemoryBudget> budget)
      : catalog_(catalog), budget_(std::move(budget)) {}

  // Loads and warms up what is new or changed (with `reread`, everything), logs what it found, and
  // only then swaps the catalog. Where a file fails, the old versions of its model stay. The error
  // has a line for each such file.
  absl::Status Load(const std::vector<ModelSource>& sources, bool reread = false);
  // Whether the last Load lacked memory, and there may now be enough. True once for each Load.
  bool TakeRetry();
  // Covers the external data of all that is loaded, whatever its names.
  std::string ExternalStamp() const;

 private:
  struct Loaded {
    std::string path;
    ModelSettings settings;
    std::string stamp;
    std::string external_stamp;
    std::shared_ptr<const ServedModel> model;
  };
  using ByNameAndVersion = std::map<std::pair<std::string, int64_t>, Loaded>;

  absl::StatusOr<Loaded> Refresh(const ModelSource& source, bool reread);
  // The model holds the charge for its memory.
  absl::StatusOr<std::shared_ptr<const ServedModel>> LoadWithinBudget(const ModelSource& source,
                                                                      bool replaces);
  void Publish(ByNameAndVersion models);

  Catalog& catalog_;
  const std::shared_ptr<MemoryBudget> budget_;
  ByNameAndVersion loaded_;
  // Of the last Load: the least that a model which was refused may take. Zero if none was.
  int64_t wanted_bytes_ = 0;
  Clock::time_point retry_at_;
  // Doubles while loads are refused, since each try finds only a lower bound on the need.
  Clock::duration retry_delay_{0};
};

}  // namespace runnel

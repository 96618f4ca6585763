// The models that new streams can open.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "server/streams/served_model.h"

namespace runnel {

// Safe to use from any thread.
class Catalog {
 public:
  using Models = std::vector<std::shared_ptr<const ServedModel>>;

  // Swaps the whole set at once. Open streams keep the model that they have.
  void Replace(Models models);
  // By name, and then from the highest version down.
  Models List() const;

  // The given version; or else the one that wrote `checkpoint`; or else the highest.
  absl::StatusOr<std::shared_ptr<const ServedModel>> Find(std::string_view name,
                                                          std::optional<int64_t> version = {},
                                                          std::string_view checkpoint = {}) const;

 private:
  mutable std::mutex mutex_;
  Models models_;
};

}  // namespace runnel

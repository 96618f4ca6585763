// The models that new streams can open, and the replaced ones that checkpoints still find.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "pipeline/served_model.h"
#include "server/clock.h"

namespace runnel {

// Safe to use from any thread.
class Catalog {
 public:
  using Models = std::vector<std::shared_ptr<const ServedModel>>;

  // Swaps the whole set at once. Open streams keep the model that they have.
  void Replace(Models models);
  // Those that new streams can open: by name, and then from the highest version down.
  Models List() const;

  // Of the given version, or of any: the closest to the one that wrote `checkpoint`, even if it has
  // been replaced. Where none has its weights, the highest.
  absl::StatusOr<std::shared_ptr<const ServedModel>> Find(
      std::string_view name, std::optional<int64_t> version = {}, std::string_view checkpoint = {},
      const std::optional<Origin>& origin = {}) const;
  // Whether any checkpoint could find a model of that name.
  bool Knows(std::string_view name) const;

  // Lets go of the replaced models that no stream has used for `kept_for`, and of all but the two
  // latest unused ones of each name. Call about once a second. Returns whether any went.
  bool ReleaseUnused(std::chrono::milliseconds kept_for = {},
                     Clock::time_point now = Clock::now()) const;

 private:
  // A stream that is idle, or between two calls, holds only a checkpoint of it.
  struct Replaced {
    std::shared_ptr<const ServedModel> model;
    Clock::time_point last_used;
  };

  mutable std::mutex mutex_;
  Models models_;
  // The most recently used first.
  mutable std::vector<Replaced> replaced_;
};

}  // namespace runnel

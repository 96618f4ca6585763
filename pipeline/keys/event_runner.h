// Applies events to their keys.
//
// A request's keys go a slice at a time: read their records, run their events, and swap the new
// records in. A key that another writer changed meanwhile goes round again, and then finds which of
// its events are late. Results count only once their key is stored, so no event is applied twice.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "pipeline/keys/events.h"
#include "pipeline/keys/key_space.h"
#include "pipeline/served_model.h"

namespace runnel {

// Lets a server bound a request. An error fails the keys that are not yet stored.
class EventGuard {
 public:
  virtual ~EventGuard() = default;

  // Calls `work`, which allocates and compiles, and survives std::bad_alloc.
  virtual absl::Status Supervise(const std::function<absl::Status()>& work) { return work(); }
  // Asked before each batch, and before results are stored, with the bytes of all so far.
  virtual absl::Status Allow(int64_t /*output_bytes*/) { return absl::OkStatus(); }
};

struct EventOptions {
  // For a model that draws random numbers: a key that starts gets a seed from this and its name.
  // Unset, each gets one of its own.
  std::optional<uint64_t> seed;
  // May be null.
  EventGuard* guard = nullptr;
};

// The working memory of one thread.
class EventRunner {
 public:
  EventRunner();
  ~EventRunner();

  // Fails as a whole only if the events do not add up, or if none is known to have been applied.
  absl::StatusOr<EventResults> Run(const ServedModel& model, const KeySpace& keys,
                                   const Events& events, const EventOptions& options = {});

 private:
  class Request;
  struct Workspace;
  std::unique_ptr<Workspace> workspace_;
};

}  // namespace runnel

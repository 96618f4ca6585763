// Puts together the Opens of one call that are too large for a message.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <string>

#include "runnel/v1/runnel.pb.h"
#include "server/rpc/message.h"
#include "server/scheduling/scheduler.h"

namespace runnel {

// Their bytes count as queued for the server, but not for the call, which must go on being read.
// They may take half of Limits::queued_bytes, so that they never keep other streams out.
class PartialOpens {
 public:
  using Whole = std::unique_ptr<Message<v1::Open>>;

  explicit PartialOpens(Scheduler& scheduler) : scheduler_(scheduler) {}

  bool Has(uint64_t stream) const { return partials_.contains(stream); }
  // Null until the last piece. An error drops the pieces so far. The result must not outlive this.
  absl::StatusOr<Whole> Add(uint64_t stream, const v1::OpenPiece& piece);
  void Drop(uint64_t stream) { partials_.erase(stream); }
  void DropAll() { partials_.clear(); }

 private:
  struct Partial {
    // Empty until the last piece, but charged for each.
    Whole open;
    uint64_t total_bytes = 0;
    std::string bytes;
  };

  absl::Status Check(const Partial& partial, const v1::OpenPiece& piece) const;

  Scheduler& scheduler_;
  Counter bytes_ = 0;
  absl::flat_hash_map<uint64_t, Partial> partials_;
};

}  // namespace runnel

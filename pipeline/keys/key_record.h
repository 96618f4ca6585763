// All that a key remembers, as a record. Format 1, little-endian:
//
//   u64 stamp  u8 format  u8 flags (1 has an offset, 2 holds a checkpoint)  i64 offset  u64
//   position u64 XXH64 of Origin::weights  u64 Origin::layout the state tensors as a StreamState
//   holds them, in the order of their names; or a checkpoint, where the model remembers more than
//   those
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/keys/outcome.h"
#include "pipeline/served_model.h"
#include "pipeline/stream_memory.h"

namespace runnel {

// Views a record. As it is made, it stands for a key that has none.
struct KeyRecord {
  bool exists = false;
  std::optional<int64_t> offset;
  uint64_t position = 0;
  uint64_t weights = 0;
  uint64_t layout = 0;
  bool holds_checkpoint = false;
  std::string_view memory;
};

// Trusts nothing in `record`, which may be empty.
absl::StatusOr<KeyRecord> ReadKeyRecord(std::string_view record);

// Between records and the memory of one model's streams. The model must outlive it.
class KeyCodec {
 public:
  explicit KeyCodec(const ServedModel& model);

  // Sets `memory` to what the key's next event starts from, and returns that event's outcome.
  // `seed` is as for ChooseSeed, for a key that starts.
  absl::StatusOr<Outcome> Open(const KeyRecord& record, std::optional<uint64_t> seed,
                               StreamMemory& memory);
  // Appends a record to `out`.
  void Write(const StreamMemory& memory, std::optional<int64_t> offset, std::string& out) const;

 private:
  struct Words {
    size_t first = 0;
    size_t count = 0;
  };

  void Start(std::optional<uint64_t> seed, StreamMemory& memory);
  absl::Status Restore(const KeyRecord& record, StreamMemory& memory) const;
  void Restart(const KeyRecord& record, std::optional<uint64_t> seed, StreamMemory& memory);

  const ServedModel& model_;
  const uint64_t weights_;
  const bool needs_checkpoint_;
  // Of each state tensor, in a record's order.
  std::vector<Words> tensors_;
  size_t state_bytes_ = 0;
  // Of the last key that started.
  std::optional<StreamMemory> initial_;
};

}  // namespace runnel

// The keys of one model and one caller, and all that can be done with them but for events.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/chunk.h"
#include "pipeline/keys/key.h"
#include "pipeline/keys/record_store.h"
#include "pipeline/served_model.h"

namespace runnel {

// After this many races in a row, a request gives a key up.
inline constexpr int kMostRaces = 100;

// What a key's next event would start from.
struct KeyState {
  std::string key;
  // In the order of ModelInfo::state.
  std::vector<Tensor> state;
  std::optional<int64_t> offset;
  uint64_t position = 0;
  std::string checkpoint;
};

struct NewKeyState {
  std::string_view key;
  // Some or all of the state, or else a checkpoint. The rest starts as in a new stream.
  std::vector<NamedTensor> state;
  std::string_view checkpoint;
  // Unset keeps the one that the key has.
  std::optional<int64_t> offset;
};

// Safe to use from any thread. The store must outlive it.
class KeySpace {
 public:
  // `owner` has no colon, and is empty where callers are not told apart. A key that is not written
  // for `expiry` is forgotten, unless that is zero.
  KeySpace(RecordStore& store, std::string_view model_name, std::string_view owner = "",
           std::chrono::milliseconds expiry = {});

  // Of those that exist, in order.
  absl::StatusOr<std::vector<KeyState>> Get(const ServedModel& model,
                                            std::span<const std::string_view> keys) const;
  // Sets none if one is wrong.
  absl::Status Set(const ServedModel& model, std::span<const NewKeyState> states) const;
  // Returns how many existed.
  absl::StatusOr<int64_t> Delete(std::span<const std::string_view> keys) const;
  // As RecordStore::List, but of keys.
  absl::StatusOr<NamePage> List(std::string_view prefix, const std::string& token) const;

  // Adds the name of the key's record: "runnel:key:MODEL:OWNER:KEY".
  void AddName(std::string_view key, TextList& names) const;
  RecordStore& store() const { return store_; }
  std::chrono::milliseconds expiry() const { return expiry_; }

 private:
  // Leaves in `states` those that were overtaken.
  absl::Status TrySet(const ServedModel& model, std::vector<const NewKeyState*>& states) const;

  RecordStore& store_;
  std::string prefix_;
  std::chrono::milliseconds expiry_;
};

// Puts "key 'KEY': " in front of an error's message.
absl::Status AboutKey(std::string_view key, const absl::Status& error);
// How many to read or write at once, so that neither memory nor the store is held for long.
size_t KeysInSlice(const ServedModel& model);

}  // namespace runnel

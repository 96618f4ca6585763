// Where state rests between requests, as named records.
//
// A record starts with its stamp, which is the XXH3 of the rest. A writer reads records, works, and
// swaps in new ones, naming the stamps that it read. So of two that race, one is overtaken.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/keys/text_list.h"

namespace runnel {

inline constexpr size_t kStampBytes = 8;
// The stamp of a name that has no record.
inline constexpr std::string_view kNoStamp{"\0\0\0\0\0\0\0\0", kStampBytes};

inline std::string_view StampOf(std::string_view record) {
  return record.empty() ? kNoStamp : record.substr(0, kStampBytes);
}
// Fills in the stamp of the record that runs from `start` to the end, and has room for one.
void Stamp(std::string& buffer, size_t start);
// What follows the stamp. DATA_LOSS if they do not match.
absl::StatusOr<std::string_view> BodyOf(std::string_view record);

struct RecordSwap {
  std::string_view name;
  // One stamp, or several in a row. The name must have one of them now.
  std::string_view replaces;
  std::string_view record;
  // Set by the store: ABORTED if it was overtaken, RESOURCE_EXHAUSTED if there is no room, and
  // UNAVAILABLE if it is not known.
  absl::Status outcome;
};

absl::Status Overtaken();

struct NamePage {
  std::vector<std::string> names;
  // Empty after the last page.
  std::string next_token;
};

// Safe to use from any thread. Calls may block. After UNAVAILABLE, a change may still take effect.
class RecordStore {
 public:
  virtual ~RecordStore() = default;

  // Sets one record for each name, which is empty where there is none. Returns the store's id,
  // which changes when its contents are lost.
  virtual absl::StatusOr<std::string> Read(const TextList& names, TextList& records) = 0;
  // The names must differ. The records last for `expiry`, or for ever if that is zero.
  virtual absl::Status Swap(std::span<RecordSwap> swaps, std::chrono::milliseconds expiry) = 0;
  // Returns how many there were.
  virtual absl::StatusOr<int64_t> Delete(const TextList& names) = 0;
  // A name that stays in the store comes on at least one page. `token` is empty for the first.
  virtual absl::StatusOr<NamePage> List(std::string_view prefix, const std::string& token) = 0;
};

// 128 random bits, in hex.
std::string RandomId();
// The number in a page's token, which is 0 for an empty one.
absl::StatusOr<uint64_t> ReadPageToken(const std::string& token);

}  // namespace runnel

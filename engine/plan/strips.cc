#include "engine/plan/strips.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdlib>

namespace runnel {
namespace {

struct Strip {
  // Where each run starts in the copy.
  std::array<int32_t, kMaxLanes> runs;
  int height = 0;
  int width = 0;
};

using ElementByPlace = absl::flat_hash_map<Place, int32_t>;

// The largest strip that starts at element `first`.
Strip StripAt(const Places& from, const ElementByPlace& readers, int32_t first, int span) {
  Strip strip = {.runs = {first}};
  int width = span;
  for (int row = 1; row < span && width > 1; ++row) {
    const auto next = readers.find(from[first] + row);
    if (next == readers.end()) break;
    const int32_t run = strip.runs[row] = next->second;
    const auto most =
        std::min<int64_t>({width, std::abs(run - first), std::ssize(from) - std::max(run, first)});
    for (width = 0; width < most; ++width) {
      if (from[first + width] <= kZeroPlace || from[run + width] != from[first + width] + row)
        break;
    }
    if ((row + 1) * width > strip.height * strip.width) {
      strip.height = row + 1;
      strip.width = width;
    }
  }
  return strip;
}

}  // namespace

std::vector<CopyStep::Transpose> TakeStrips(Places& from, Place to, int span) {
  std::vector<CopyStep::Transpose> transposes;
  ElementByPlace readers;
  for (int32_t i = 0; i < std::ssize(from); ++i) {
    if (from[i] > kZeroPlace) readers.try_emplace(from[i], i);
  }
  for (int32_t i = 0; i < std::ssize(from); ++i) {
    if (from[i] <= kZeroPlace) continue;
    const Strip strip = StripAt(from, readers, i, span);
    if (strip.height * strip.width < 2 * span) continue;
    CopyStep::Transpose move = {.lanes = strip.width};
    std::copy_n(&from[i], strip.width, move.from.begin());
    for (int row = 0; row < strip.height; ++row) {
      move.to[row] = to + strip.runs[row];
      std::fill_n(&from[strip.runs[row]], strip.width, kAnyPlace);
    }
    transposes.push_back(move);
  }
  return transposes;
}

}  // namespace runnel

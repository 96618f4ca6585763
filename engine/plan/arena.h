// Gives each block of a program a place in the arena, and reuses places once they are free.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "engine/program/program.h"

namespace runnel {

// Where an element is, counted in elements of the arena. Place 0 holds zero. A literal has no
// place, and is given as the complement of its slot.
using Place = int32_t;
using Places = std::vector<Place>;

inline constexpr Place kZeroPlace = 0;
// For an element whose value does not matter.
inline constexpr Place kAnyPlace = INT32_MIN;
constexpr bool IsLiteral(Place place) { return place < 0 && place != kAnyPlace; }
constexpr Slot LiteralSlot(Place place) { return ~place; }

struct Region {
  Place first = 0;
  int32_t size = 0;
};

class Arena {
 public:
  // Regions start at, and are padded to, multiples of `alignment`.
  Arena(const Program& program, int alignment, int64_t most_elements);

  // Throws LimitError.
  Region Allocate(int64_t size);
  void Free(Region region);
  int64_t high_water() const { return end_; }

  // Puts element i of `output`, a whole block, at region.first + offsets[i].
  void Assign(const Slots& output, Region region, const IndexList& offsets);
  Region RegionOf(int block) const { return homes_[block].region; }
  // The block has no place afterwards, and its region is the caller's to free or assign.
  Region TakeRegionOf(int block);

  IndexList Locate(const Slots& slots) const;
  // The same, written out.
  Places PlacesOf(const Slots& slots) const { return Locate(slots).ToVector(); }

 private:
  struct Home {
    Region region;
    // By slot.
    IndexList places;
  };

  Places LocateEach(const Slots& slots) const;

  const Program& program_;
  int alignment_;
  int64_t most_elements_;
  int64_t end_ = 0;
  // Size by first place. No two touch.
  std::map<Place, int32_t> gaps_;
  std::vector<Home> homes_;
};

}  // namespace runnel

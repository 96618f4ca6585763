#include "engine/plan/arena.h"

#include <algorithm>
#include <utility>

#include "engine/error.h"

namespace runnel {

Arena::Arena(const Program& program, int alignment, int64_t most_elements)
    : program_(program),
      alignment_(alignment),
      most_elements_(most_elements),
      homes_(program.blocks.size()) {
  Allocate(1);  // kZeroPlace
}

Region Arena::Allocate(int64_t size) {
  size = (std::max<int64_t>(size, 1) + alignment_ - 1) / alignment_ * alignment_;
  // The lowest gap that fits keeps the working set small. One at the end can grow.
  const auto gap = std::ranges::find_if(gaps_, [&](const auto& entry) {
    return entry.second >= size || entry.first + entry.second == end_;
  });
  const int64_t first = gap == gaps_.end() ? end_ : gap->first;
  if (first + size > most_elements_) {
    throw LimitError(
        "one chunk needs more working memory than the model's limit; use shorter chunks or raise "
        "the limit");
  }
  if (gap != gaps_.end()) {
    if (gap->second > size) gaps_.emplace(first + size, gap->second - size);
    gaps_.erase(gap);
  }
  end_ = std::max(end_, first + size);
  return {static_cast<Place>(first), static_cast<int32_t>(size)};
}

void Arena::Free(Region region) {
  if (region.size == 0) return;
  auto gap = gaps_.emplace(region.first, region.size).first;
  const auto join_next = [&](auto at) {
    const auto next = std::next(at);
    if (next == gaps_.end() || at->first + at->second != next->first) return;
    at->second += next->second;
    gaps_.erase(next);
  };
  join_next(gap);
  if (gap != gaps_.begin()) join_next(std::prev(gap));
}

void Arena::Assign(const Slots& output, Region region, const IndexList& offsets) {
  homes_[program_.BlockOf(output.low())] = {region,
                                            offsets.At(output.SortingOrder()).Plus(region.first)};
}

Region Arena::TakeRegionOf(int block) { return std::exchange(homes_[block], {}).region; }

IndexList Arena::Locate(const Slots& slots) const {
  if (slots.empty()) return {};
  if (slots.IsRepeat())
    return IndexList::Repeat(LocateEach(Slots::Range(slots[0], 1))[0], slots.size());
  if (!slots.parts().empty()) {
    std::vector<IndexList> parts;
    for (const Slots& part : slots.parts()) parts.push_back(Locate(part));
    return IndexList::Join(std::move(parts), slots.blocks());
  }
  const int index = program_.BlockOf(slots.high());
  const Block& block = program_.blocks[index];
  const IndexList& places = homes_[index].places;
  if (slots.low() < block.first || places.empty() || !slots.strided()) return LocateEach(slots);
  return places.At(slots.Plus(-block.first));
}

Places Arena::LocateEach(const Slots& slots) const {
  Places places = slots.ToVector();
  const Block* block = program_.blocks.data();
  const Home* home = nullptr;
  for (Place& place : places) {
    const Slot slot = place;
    if (slot == kZeroSlot) continue;
    if (slot < block->first || slot - block->first >= block->size) {
      const int index = program_.BlockOf(slot);
      block = &program_.blocks[index];
      home = block->values ? nullptr : &homes_[index];
    }
    // What nothing reads, as a window may skip part of its source, has no home.
    place = home == nullptr        ? ~slot
            : home->places.empty() ? kZeroPlace
                                   : home->places[slot - block->first];
  }
  return places;
}

}  // namespace runnel

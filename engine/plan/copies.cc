#include "engine/plan/copies.h"

#include <algorithm>
#include <optional>

#include "engine/program/movement.h"

namespace runnel {
namespace {

// The typical distance in the arena between neighbours along an axis.
int64_t StorageStride(const Places& places, int64_t size, int64_t stride) {
  constexpr int64_t kSamples = 63;
  std::vector<int64_t> distances;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const int64_t at = sample * 2654435761 % std::ssize(places);
    if (at / stride % size == size - 1 || places[at] <= 0 || places[at + stride] <= 0) continue;
    distances.push_back(std::abs(places[at + stride] - places[at]));
  }
  if (distances.empty()) return INT64_MAX;
  std::ranges::sort(distances);
  return distances[distances.size() / 2];
}

// For each element, its position in an array whose axes are ordered as they are stored now.
std::vector<int32_t> PositionsLikeStorage(const Planner& planner, const Places& places,
                                          const Shape& shape, int innermost) {
  std::vector<int64_t> strides = Strides(shape);
  std::vector<std::pair<int64_t, int>> axes;
  axes.reserve(shape.size());
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    axes.emplace_back(axis == innermost ? -1 : StorageStride(places, shape[axis], strides[axis]),
                      -axis);
  }
  std::ranges::sort(axes);
  int64_t stride = 1;
  for (const auto& [distance, negated_axis] : axes) {
    strides[-negated_axis] = stride;
    // Rows that start on a vector are read faster.
    const bool is_row = stride == 1 && shape[-negated_axis] > planner.span();
    stride *= is_row ? planner.Padded(shape[-negated_axis]) : shape[-negated_axis];
  }
  return Offsets(shape, strides);
}

}  // namespace

Places WordPlaces(Planner& planner, const Slots& slots) {
  Places places = planner.arena().PlacesOf(slots);
  if (planner.WordsEach(slots) == 1) return places;
  Places words;
  words.reserve(2 * places.size());
  for (const Place place : places) words.insert(words.end(), {place, place + 1});
  return words;
}

int32_t AsWords(Planner& planner, const Slots& slots) {
  const Places places = WordPlaces(planner, slots);
  const auto skips = [](Place a, Place b) { return b != a + 1; };
  const bool in_place =
      places[0] > kZeroPlace && std::ranges::adjacent_find(places, skips) == places.end();
  return planner.Floats(in_place ? places[0] : Copy(planner, places));
}

Rows AsRows(Planner& planner, const Slots& slots, int64_t width) {
  const Places places = planner.arena().PlacesOf(slots);
  const int64_t rows = slots.size() / width;
  const int64_t stride = rows > 1 ? places[width] - int64_t{places[0]} : 0;
  int64_t padded = planner.Padded(width);
  // Rows a multiple of 1 KiB apart share a few sets of the cache, which makes a transpose into
  // them four times as slow.
  if (rows > 1 && !planner.wide() && padded % 256 == 0) padded += kMaxLanes;
  Places spread(rows * padded, kAnyPlace);
  bool in_place = true;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < width; ++i) {
      const Place place = spread[row * padded + i] = places[row * width + i];
      in_place &= place > kZeroPlace && place == places[0] + row * stride + i;
    }
  }
  if (in_place) return {planner.Floats(places[0]), planner.Floats(stride)};
  return {planner.Floats(Copy(planner, spread)), planner.Floats(padded)};
}

Address AsRun(Planner& planner, const Slots& slots) {
  if (const SharedFloats values = planner.program().Literals(slots)) {
    return {planner.Hold(planner.packer().Table(*values))};
  }
  return {nullptr, AsRows(planner, slots, slots.size()).first};
}

std::optional<Operand> InPlace(const Grid& grid, const Places& places) {
  constexpr int32_t kUnknown = INT32_MIN;
  Operand operand{.terms = std::vector<int32_t>(grid.columns.size(), kUnknown)};
  operand.starts.reserve(grid.rows.size());
  for (const int32_t row : grid.rows) {
    const auto place_of = [&](size_t term) { return places[row + grid.columns[term]]; };
    // Any term that an earlier row has settled tells where this one starts.
    size_t known = 0;
    while (known < grid.columns.size() &&
           (place_of(known) == kAnyPlace ||
            (operand.terms[known] == kUnknown && !operand.starts.empty())))
      ++known;
    if (known == grid.columns.size() || place_of(known) < 0) return std::nullopt;
    if (operand.starts.empty()) operand.terms[known] = 0;
    const Place start = place_of(known) - operand.terms[known];
    for (size_t j = 0; j < grid.columns.size(); ++j) {
      const Place place = place_of(j);
      if (place == kAnyPlace) continue;
      if (place < 0) return std::nullopt;
      if (operand.terms[j] == kUnknown) operand.terms[j] = place - start;
      if (place - start != operand.terms[j]) return std::nullopt;
    }
    operand.starts.push_back(start);
  }
  // A row that starts in padding may start before the arena does.
  const Place shift = -std::min(std::ranges::min(operand.starts), kZeroPlace);
  for (Place& start : operand.starts) start += shift;
  for (int32_t& term : operand.terms) term = term == kUnknown ? 0 : term - shift;
  return operand;
}

Operand AsOperand(Planner& planner, const Grid& grid) {
  const Places places = planner.arena().PlacesOf(grid.source);
  std::optional<Operand> operand = InPlace(grid, places);
  return operand ? *std::move(operand) : CopyOperand(planner, grid, places);
}

Operand CopyOperand(Planner& planner, const Grid& grid, const Places& places, int innermost) {
  const std::vector<int32_t> positions =
      PositionsLikeStorage(planner, places, grid.shape, innermost);
  Places from(positions.back() + 1, kAnyPlace);
  const std::vector<char> read = grid.ElementsRead();
  for (size_t i = 0; i < places.size(); ++i) {
    if (read[i] != 0) from[positions[i]] = places[i];
  }
  const Place first = Copy(planner, from);
  Operand operand;
  for (const int32_t row : grid.rows) operand.starts.push_back(first + positions[row]);
  for (const int32_t column : grid.columns) operand.terms.push_back(positions[column]);
  return operand;
}

}  // namespace runnel

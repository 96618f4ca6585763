#include "engine/plan/copies.h"

#include <algorithm>
#include <optional>

#include "engine/algebra/movement.h"

namespace runnel {
namespace {

// The typical distance in the arena between neighbours along an axis.
int64_t StorageStride(const IndexList& places, int64_t size, int64_t stride) {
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
IndexList PositionsLikeStorage(const Planner& planner, const IndexList& places, const Shape& shape,
                               int innermost) {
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
  return IndexList::Offsets(shape, strides);
}

// Places that are a sum of steps along the axes of `shape`, and that are `places` wherever those
// matter, if there are any.
std::optional<IndexList> AlongAxes(const IndexList& places, const Shape& shape) {
  const bool has_gaps = places.low() == kAnyPlace;
  if (!has_gaps && (places.low() < 0 || !places.strided())) return std::nullopt;
  int64_t known = 0;
  while (known < places.size() && places[known] == kAnyPlace) ++known;
  if (known == places.size()) return std::nullopt;
  std::vector<int64_t> steps = Strides(shape);
  int64_t first = places[known];
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t position = known / steps[axis] % shape[axis];
    const Place next = position + 1 < shape[axis] ? places[known + steps[axis]] : kAnyPlace;
    steps[axis] = next == kAnyPlace ? 0 : int64_t{next} - places[known];
    first -= position * steps[axis];
  }
  const Strided guess(first, shape, steps);
  if (guess.low() < INT32_MIN / 2 || guess.high() > INT32_MAX / 2) return std::nullopt;
  bool fits = has_gaps || guess == places.strided();
  if (has_gaps) {
    const Places list = places.ToVector();
    const Place* next = list.data();
    guess.ForEach(0, guess.size(), [&](int64_t place) {
      fits &= *next == kAnyPlace || (*next == place && place >= 0);
      ++next;
    });
  }
  return fits ? std::optional(IndexList(guess)) : std::nullopt;
}

// For a grid whose source is at `places`, which follow its axes.
Operand OperandAt(const Grid& grid, const IndexList& places) {
  Operand operand{places.At(grid.rows).Plus(places[grid.columns[0]] - places[0])};
  operand.terms.reserve(grid.columns.size());
  for (const int32_t column : grid.columns) {
    operand.terms.push_back(places[column] - places[grid.columns[0]]);
  }
  return operand;
}

// Places may repeat from row to row in other ways, as those of a row's taps in several blocks do.
std::optional<Operand> MatchRows(const Grid& grid, const IndexList& places) {
  constexpr int32_t kUnknown = INT32_MIN;
  std::vector<int32_t> terms(grid.columns.size(), kUnknown);
  Places starts;
  for (int64_t i = 0; i < grid.rows.size(); ++i) {
    const int32_t row = grid.rows[i];
    const auto place_of = [&](size_t term) { return places[row + grid.columns[term]]; };
    // Any term that an earlier row has settled tells where this one starts.
    size_t known = 0;
    while (known < terms.size() &&
           (place_of(known) == kAnyPlace || (terms[known] == kUnknown && i > 0))) {
      ++known;
    }
    if (known == terms.size() || place_of(known) < 0) return std::nullopt;
    if (i == 0) terms[known] = 0;
    const Place start = place_of(known) - terms[known];
    for (size_t j = 0; j < terms.size(); ++j) {
      const Place place = place_of(j);
      if (place == kAnyPlace) continue;
      if (place < 0) return std::nullopt;
      if (terms[j] == kUnknown) terms[j] = place - start;
      if (place - start != terms[j]) return std::nullopt;
    }
    starts.push_back(start);
  }
  std::ranges::replace(terms, kUnknown, 0);
  return Operand{std::move(starts), std::move(terms)};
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
  const IndexList places = planner.arena().Locate(slots);
  const int64_t rows = slots.size() / width;
  const int64_t stride = rows > 1 ? places[width] - int64_t{places[0]} : 0;
  if (places.low() > kZeroPlace &&
      places == IndexList(Strided(places[0], {rows, width}, {stride, 1}))) {
    return {planner.Floats(places[0]), planner.Floats(stride)};
  }
  int64_t padded = planner.Padded(width);
  // Rows a multiple of 1 KiB apart share a few sets of the cache, which makes a transpose into
  // them four times as slow.
  if (rows > 1 && !planner.interleaved() && padded % 256 == 0) padded += kMaxLanes;
  const Places list = places.ToVector();
  Places spread(rows * padded, kAnyPlace);
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(&list[row * width], width, &spread[row * padded]);
  }
  return {planner.Floats(Copy(planner, spread)), planner.Floats(padded)};
}

Address AsRun(Planner& planner, const Slots& slots) {
  if (const SharedFloats values = planner.program().Literals(slots)) {
    return {planner.Hold(planner.packer().Table(*values))};
  }
  return {nullptr, AsRows(planner, slots, slots.size()).first};
}

std::optional<Operand> InPlace(const Grid& grid, const IndexList& places) {
  const std::optional<IndexList> regular = AlongAxes(places, grid.shape);
  std::optional<Operand> operand = regular ? OperandAt(grid, *regular) : MatchRows(grid, places);
  if (!operand) return operand;
  // A row that starts in padding may start before the arena does.
  const Place shift = -std::min(operand->starts.low(), kZeroPlace);
  operand->starts = operand->starts.Plus(shift);
  for (int32_t& term : operand->terms) term -= shift;
  return operand;
}

int InnermostAxis(const IndexList& places, const Shape& shape) {
  const std::vector<int64_t> strides = Strides(shape);
  std::pair<int64_t, int> closest = {INT64_MAX, 0};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    closest = std::min(closest, {StorageStride(places, shape[axis], strides[axis]), -axis});
  }
  return -closest.second;
}

Operand AsOperand(Planner& planner, const Grid& grid) {
  const IndexList places = planner.arena().Locate(grid.source);
  std::optional<Operand> operand = InPlace(grid, places);
  return operand ? *std::move(operand) : CopyOperand(planner, grid, places);
}

Operand CopyOperand(Planner& planner, const Grid& grid, const IndexList& places, int innermost) {
  const IndexList positions = PositionsLikeStorage(planner, places, grid.shape, innermost);
  Places from(positions.high() + 1, kAnyPlace);
  const std::vector<char> read = grid.ElementsRead();
  const Places list = places.ToVector();
  size_t i = 0;
  positions.strided()->ForEach(0, positions.size(), [&](int64_t position) {
    if (read[i] != 0) from[position] = list[i];
    ++i;
  });
  Operand operand{positions.At(grid.rows).Plus(Copy(planner, from))};
  for (const int32_t column : grid.columns) operand.terms.push_back(positions[column]);
  return operand;
}

}  // namespace runnel

#include "engine/plan/lanes.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <iterator>

namespace runnel {
namespace {

// Estimates, in cycles.
constexpr double kCopyStart = 30;
constexpr double kCopyPiece = 2;
constexpr double kCopyElement = 0.7;

bool NeedsPlacing(const Operand& operand) {
  return !operand.constants && operand.starts.size() > 1;
}

// The starts of `operand` in the dealing's order.
IndexList StartsIn(const Operand& operand, const Dealing& dealing) {
  if (operand.starts.size() > 1) return operand.starts.At(dealing.order);
  return IndexList::Repeat(operand.starts[0], dealing.order.size());
}

// In rising order, the elements that do not come `step` after the one before, or are not in the
// arena.
std::vector<int32_t> Breaks(const IndexList& places, int step) {
  std::vector<int32_t> breaks;
  const std::optional<Strided> strided = places.strided();
  if (strided && places.low() >= 0 && strided->axes().back().stride == step) {
    const int64_t row = strided->axes().back().size;
    for (int64_t i = row; i < places.size(); i += row) breaks.push_back(static_cast<int32_t>(i));
    return breaks;
  }
  const Places list = places.ToVector();
  for (int32_t i = 1; i < std::ssize(list); ++i) {
    if (list[i] < 0 || list[i] != int64_t{list[i - 1]} + step) breaks.push_back(i);
  }
  return breaks;
}

std::vector<int32_t> BeginsAfter(const std::vector<int32_t>& breaks, int64_t count, int span) {
  std::vector<int32_t> begins;
  begins.reserve(breaks.size() + count / span + 2);
  int32_t next = 0;
  for (size_t i = 0; i <= breaks.size(); ++i) {
    const auto end = static_cast<int32_t>(i < breaks.size() ? breaks[i] : count);
    for (; next < end; next += span) begins.push_back(next);
    next = end;
  }
  begins.push_back(next);
  return begins;
}

// Ends a vector early wherever an operand stops being contiguous, or being one value, unless
// copying that operand is cheaper. Returns the cost.
double CutIntoVectors(const std::vector<Operand>& operands, int span, double work,
                      Dealing& dealing) {
  const IndexList& order = dealing.order;
  std::vector<int32_t> breaks;
  dealing.begins = BeginsAfter(breaks, order.size(), span);
  double copying = 0;
  for (const Operand& operand : operands) {
    if (!NeedsPlacing(operand)) continue;
    const IndexList starts = StartsIn(operand, dealing);
    const std::optional<Strided> strided = starts.strided();
    std::vector<int32_t> best;
    std::vector<int32_t> best_begins;
    for (const int step : {1, 0}) {
      if (step == 1 && strided && strided->axes().back().stride == 0) continue;
      std::vector<int32_t> more;
      std::ranges::set_union(breaks, Breaks(starts, step), std::back_inserter(more));
      std::vector<int32_t> begins = BeginsAfter(more, order.size(), span);
      if (best_begins.empty() || begins.size() < best_begins.size()) {
        best = std::move(more);
        best_begins = std::move(begins);
      }
      if (best_begins.size() == dealing.begins.size() || strided) break;
    }
    const double copy =
        kCopyStart / static_cast<double>(operand.terms.size()) +
        std::min(kCopyPiece * std::ssize(best_begins), kCopyElement * std::ssize(order));
    if (work * (std::ssize(best_begins) - std::ssize(dealing.begins)) > copy) {
      copying += copy;
    } else {
      breaks = std::move(best);
      dealing.begins = std::move(best_begins);
    }
  }
  return work * dealing.vectors() + copying;
}

// Writes each distinct vector out once for each term: as a table of constants, or by a copy.
Feed LayOut(Planner& planner, const Operand& operand, const Dealing& dealing) {
  const int span = planner.span();
  Feed feed{.kind = Feed::Kind::kVectors};
  absl::flat_hash_map<std::array<Place, kMaxLanes>, int32_t> known;
  Places from;
  const IndexList dealt = StartsIn(operand, dealing);
  // Evenly spaced lanes are known by the first and their number.
  const bool is_even = EvenStep(dealt, dealing.begins).has_value();
  feed.starts.reserve(dealing.vectors());
  for (int32_t vector = 0; vector < dealing.vectors(); ++vector) {
    const int32_t begin = dealing.begins[vector];
    const int32_t count = dealing.begins[vector + 1] - begin;
    std::array<Place, kMaxLanes> key;
    key.fill(is_even ? count : kAnyPlace);
    for (int32_t i = 0; i < (is_even ? 1 : count); ++i) key[i] = dealt[begin + i];
    const auto [entry, added] = known.try_emplace(key, from.size());
    feed.starts.push_back(planner.Floats(entry->second));
    for (size_t j = 0; added && j < operand.terms.size(); ++j) {
      for (int i = 0; i < span; ++i) {
        const Place start = i < count ? dealt[begin + i] : kAnyPlace;
        from.push_back(start < 0 ? start : start + operand.terms[j]);
      }
    }
  }
  for (int64_t j = 0; j < std::ssize(operand.terms); ++j) {
    feed.terms.push_back(planner.Floats(j * span));
  }
  if (!operand.constants) {
    feed.base.offset = planner.Floats(Copy(planner, from));
    return feed;
  }
  std::vector<float> table;
  table.reserve(planner.Floats(std::ssize(from)));
  for (const Place at : from) {
    table.insert(table.end(), planner.Floats(1), at < 0 ? 0 : (*operand.constants)[at]);
  }
  feed.base.constants = planner.Hold(planner.packer().Table(table));
  return feed;
}

}  // namespace

IndexList Dealing::OutputOffsets(int span) const {
  // Most often each row of the order fills some vectors, and then part of one.
  int32_t row_vectors = 1;
  while (row_vectors < vectors() && begins[row_vectors] == row_vectors * span) ++row_vectors;
  const int32_t row = begins[row_vectors];
  bool is_regular = order.size() % row == 0 && vectors() == order.size() / row * row_vectors;
  for (int32_t i = row_vectors; is_regular && i < vectors(); ++i) {
    is_regular = begins[i] == begins[i - row_vectors] + row;
  }
  if (is_regular) {
    return IndexList::Offsets({order.size() / row, row}, {int64_t{row_vectors} * span, 1})
        .At(order.SortingOrder());
  }
  std::vector<int32_t> offsets(order.size());
  const std::vector<int32_t> elements = order.ToVector();
  for (int32_t vector = 0; vector < vectors(); ++vector) {
    for (int32_t i = begins[vector]; i < begins[vector + 1]; ++i) {
      offsets[elements[i]] = vector * span + i - begins[vector];
    }
  }
  return offsets;
}

std::vector<int32_t> Begins(const IndexList& places, int step, int span) {
  return BeginsAfter(Breaks(places, step), places.size(), span);
}

std::optional<int64_t> EvenStep(const IndexList& places, const std::vector<int32_t>& begins) {
  const std::optional<Strided> strided = places.strided();
  if (!strided) return std::nullopt;
  const Strided::Axis row = strided->axes().back();
  int64_t row_end = row.size;
  for (const int32_t begin : begins) {
    if (begin > row_end) return std::nullopt;
    if (begin == row_end) row_end += row.size;
  }
  return row.stride;
}

bool HasStep(const Operand& operand, const Dealing& dealing, int step) {
  const IndexList starts = StartsIn(operand, dealing);
  if (starts.low() < 0) return false;
  if (dealing.vectors() == starts.size()) return true;
  if (const std::optional<int64_t> even = EvenStep(starts, dealing.begins)) return *even == step;
  return std::ranges::includes(dealing.begins, Breaks(starts, step));
}

int32_t PlaceOutput(Planner& planner, const Slots& output, const Dealing& dealing) {
  const Region region = planner.arena().Allocate(int64_t{dealing.vectors()} * planner.span());
  planner.arena().Assign(output, region, dealing.OutputOffsets(planner.span()));
  return planner.Floats(region.first);
}

Dealing Deal(const std::vector<Operand>& operands, int64_t count, int span, double work) {
  // An order that wastes no more than this is not worth improving on.
  const double good_enough = 1.4 * work * static_cast<double>(count + span - 1) / span;
  Dealing best;
  double best_cost = 0;
  const auto consider = [&](IndexList order) {
    if (order == best.order) return;
    Dealing dealing{std::move(order)};
    const double cost = CutIntoVectors(operands, span, work, dealing);
    if (!best.order.empty() && cost >= best_cost) return;
    best = std::move(dealing);
    best_cost = cost;
  };
  for (const Operand& operand : operands) {
    if (!NeedsPlacing(operand)) continue;
    consider(operand.starts.SortingOrder());
    if (best_cost <= good_enough) return best;
  }
  consider(IndexList::Range(0, count));
  return best;
}

Feed FeedFor(Planner& planner, const Operand& operand, const Dealing& dealing, bool may_splat) {
  // Constants are single floats even in the interleaved layout, and have no padding to read past.
  const bool as_vectors = !operand.constants && HasStep(operand, dealing, 1);
  if (!as_vectors && !(may_splat && HasStep(operand, dealing, 0))) {
    return LayOut(planner, operand, dealing);
  }
  Feed feed{.kind = as_vectors ? Feed::Kind::kVectors : Feed::Kind::kSplats,
            .terms = operand.terms};
  const IndexList dealt = StartsIn(operand, dealing);
  feed.starts.reserve(dealing.vectors());
  for (int32_t vector = 0; vector < dealing.vectors(); ++vector) {
    feed.starts.push_back(dealt[dealing.begins[vector]]);
  }
  if (operand.constants) {
    feed.base.constants = planner.Hold(operand.constants);
  } else {
    feed.starts = planner.Floats(std::move(feed.starts));
    feed.terms = planner.Floats(std::move(feed.terms));
  }
  return feed;
}

}  // namespace runnel

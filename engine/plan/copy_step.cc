// Turns a list of places into the moves that gather them.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "engine/plan/copies.h"
#include "engine/plan/strips.h"

namespace runnel {
namespace {

// A transpose costs about what moving this many vectors one float at a time does.
constexpr int kFewestTransposed = 3;

// Picks the cheapest way to build each vector of a copy.
class CopyBuilder {
 public:
  explicit CopyBuilder(const Planner& planner) : planner_(planner) {}

  void AddVector(std::span<const Place> from, Place to) {
    for (int i = 0; i < std::ssize(from); ++i) {
      if (!IsLiteral(from[i])) continue;
      step_.fills.push_back(
          {*planner_.program().LiteralAt(LiteralSlot(from[i])), planner_.Floats(to + i)});
    }
    AddMoves(from, to);
  }

  // `from` is what AddVector was given pieces of, and `to` where it starts.
  CopyStep Finish(const Places& from, Place to) && {
    AddSquares(planner_.span() * 3 / 4);
    Places left;
    std::vector<CopyStep::Transpose> strips;
    if (std::ssize(scattered_) >= kFewestTransposed) {
      left.assign(from.size(), kAnyPlace);
      for (const Scattered& vector : scattered_)
        std::ranges::copy(vector.from, &left[vector.to - to]);
      strips = TakeStrips(left, to, planner_.span());
      for (const Scattered& vector : std::exchange(scattered_, {})) {
        AddMoves({&left[vector.to - to], vector.from.size()}, vector.to);
      }
    }
    AddSquares(kFewestTransposed);
    // Last, since the others write whole vectors.
    step_.transposes.insert(step_.transposes.end(), strips.begin(), strips.end());
    for (const Scattered& vector : scattered_) {
      for (int i = 0; i < std::ssize(vector.from); ++i) {
        if (vector.from[i] >= 0) step_.floats.push_back({vector.from[i], vector.to + i});
      }
    }
    // Equal trip counts in a row are easy to predict.
    std::ranges::stable_sort(step_.blends, {}, &CopyStep::Blend::count);
    return std::move(step_);
  }

 private:
  using Pattern = std::array<int32_t, kMaxLanes>;

  // A vector with too many pieces to blend. Lane i is at first + gaps[i], or is zero or a literal.
  struct Scattered {
    Pattern gaps;
    Place first;
    Place to;
    std::span<const Place> from;
  };

  void AddMoves(std::span<const Place> from, Place to) {
    const auto moved =
        static_cast<int>(std::ranges::count_if(from, [](Place at) { return at >= 0; }));
    if (moved == 0 || AddWhole(from, to) || AddBlend(from, to, moved)) return;
    Scattered& vector = scattered_.emplace_back(Scattered{.to = to, .from = from});
    vector.first = *std::ranges::find_if(from, [](Place place) { return place > kZeroPlace; });
    vector.gaps.fill(kAnyPlace);
    for (size_t i = 0; i < from.size(); ++i) {
      if (from[i] > kZeroPlace) vector.gaps[i] = from[i] - vector.first;
    }
  }

  // Transposes the scattered vectors that come in groups of `fewest` or more. In a group, each
  // reads places a little after those of the one before, all within one vector.
  void AddSquares(int fewest) {
    std::vector<Scattered> all = std::exchange(scattered_, {});
    std::ranges::sort(all, {},
                      [](const Scattered& vector) { return std::tie(vector.gaps, vector.first); });
    for (std::span<const Scattered> rest = all; !rest.empty();) {
      const Scattered& head = rest[0];
      int count = 1;
      while (count < std::ssize(rest) && rest[count].gaps == head.gaps &&
             rest[count].first > rest[count - 1].first &&
             rest[count].first < head.first + planner_.span()) {
        ++count;
      }
      const std::span<const Scattered> group = rest.first(count);
      rest = rest.subspan(count);
      if (count * std::ssize(head.from) < int64_t{fewest} * planner_.span()) {
        scattered_.insert(scattered_.end(), group.begin(), group.end());
        continue;
      }
      CopyStep::Transpose move = {.lanes = planner_.span()};
      for (size_t i = 0; i < head.from.size(); ++i)
        move.from[i] = std::max(head.from[i], kZeroPlace);
      for (const Scattered& vector : group) move.to[vector.first - head.first] = vector.to;
      step_.transposes.push_back(move);
    }
  }

  bool AddWhole(std::span<const Place> from, Place to) {
    std::optional<Place> start;
    for (int i = 0; i < std::ssize(from); ++i) {
      if (from[i] < 0) continue;
      // The whole first vector is zeros.
      const Place implied = from[i] == kZeroPlace ? kZeroPlace : from[i] - i;
      if (implied != start.value_or(implied)) return false;
      start = implied;
    }
    step_.vectors.push_back({planner_.Floats(start.value_or(kZeroPlace)), planner_.Floats(to)});
    return true;
  }

  bool AddBlend(std::span<const Place> from, Place to, int moved) {
    std::array<Place, CopyStep::Blend::kMaxPieces> starts{};
    int count = 0;
    // A blend starts from zeros, so those need no piece.
    for (Place covered = kZeroPlace + 1;; covered = starts[count++] + planner_.span()) {
      Place next = INT32_MAX;
      for (const Place place : from) next = place >= covered ? std::min(next, place) : next;
      if (next == INT32_MAX) break;
      if (count == CopyStep::Blend::kMaxPieces || 3 * count >= moved) return false;
      starts[count] = next;
    }
    CopyStep::Blend& blend = step_.blends.emplace_back(CopyStep::Blend{to, count});
    for (int piece = 0; piece < count; ++piece) {
      Pattern pattern;
      pattern.fill(-1);
      for (size_t i = 0; i < from.size(); ++i) {
        if (from[i] >= starts[piece] && from[i] < starts[piece] + planner_.span()) {
          pattern[i] = from[i] - starts[piece];
        }
      }
      const auto [known, added] = patterns_.try_emplace(pattern, step_.patterns.size());
      if (added) step_.patterns.push_back(pattern);
      blend.pieces[piece] = {starts[piece], known->second};
    }
    return true;
  }

  const Planner& planner_;
  CopyStep step_;
  std::vector<Scattered> scattered_;
  absl::flat_hash_map<Pattern, int32_t> patterns_;
};

}  // namespace

Place Copy(Planner& planner, const Places& from) {
  const Place to = planner.Scratch(std::ssize(from));
  CopyTo(planner, from, to);
  return to;
}

void CopyTo(Planner& planner, const Places& from, Place to) {
  CopyBuilder builder(planner);
  for (size_t i = 0; i < from.size(); i += planner.span()) {
    builder.AddVector(std::span(from).subspan(i, std::min<size_t>(planner.span(), from.size() - i)),
                      to + static_cast<Place>(i));
  }
  planner.Add(std::move(builder).Finish(from, to));
}

}  // namespace runnel

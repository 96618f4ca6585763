// Plans reductions.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>
#include <span>

#include "engine/algebra/movement.h"
#include "engine/plan/lanes.h"

namespace runnel {
namespace {

// Cycles for one term of one vector.
constexpr double kReductionWork = 1.5;
// A step of its own must serve this many vectors on average.
constexpr int kFewestVectorsInStep = 16;

// A bit for each term of a window that is not padding.
using TermSet = uint64_t;
using VectorsByTerms = std::map<TermSet, std::vector<int32_t>>;

Operand OperandOf(Planner& planner, const Grid& grid) {
  if (SharedFloats values = planner.program().Literals(grid.source)) {
    return {grid.rows, grid.columns, std::move(values)};
  }
  return AsOperand(planner, grid);
}

// A depthwise filter's windows, copied so that a vector holds channels, if that is faster than
// sliding along the lanes. With 4 steps of 192 channels and 17 taps, it takes 48 full and aligned
// vectors in place of 192 that are a quarter full.
std::optional<Operand> WithChannelsInLanes(Planner& planner, const Reduce& reduce) {
  constexpr int kChannelAxis = 1;
  constexpr double kStraddlingLoad = 1.3, kAlignedLoad = 0.6, kCopy = 0.08, kTranspose = 0.2;
  const Grid& a = reduce.a;
  if (planner.interleaved() || !reduce.b || a.shape.size() < 3 ||
      !planner.program().Literals(reduce.b->source) || planner.program().Literals(a.source)) {
    return std::nullopt;
  }
  const std::vector<int64_t> strides = Strides(a.shape);
  if (std::ranges::max(a.columns) >= strides[kChannelAxis]) return std::nullopt;
  const IndexList places = planner.arena().Locate(a.source);
  const int innermost = InnermostAxis(places, a.shape);
  if (innermost == kChannelAxis) return std::nullopt;
  const auto loads_along = [&](int axis) {
    const int64_t length = a.rows.high() / strides[axis] % a.shape[axis] + 1;
    return static_cast<double>(a.rows.size() * std::ssize(a.columns) * planner.Padded(length)) /
           static_cast<double>(length * planner.span());
  };
  const auto size = static_cast<double>(a.source.size());
  const double sliding =
      kStraddlingLoad * loads_along(innermost) + (InPlace(a, places) ? 0 : kCopy * size);
  if (sliding <= kAlignedLoad * loads_along(kChannelAxis) + kTranspose * size) return std::nullopt;
  return CopyOperand(planner, a, places, kChannelAxis);
}

// Reads the terms as they lie. A term that is met twice changes nothing, so vectors may overlap.
void PlanInAnyOrder(Planner& planner, const Reduce& reduce, const Slots& output) {
  const int span = planner.span();
  const IndexList scattered = planner.arena().Locate(reduce.a.source);
  Places places = scattered.At(scattered.SortingOrder()).ToVector();
  places.erase(std::unique(places.begin(), places.end()), places.end());
  const auto vectors_over = [&]() -> std::optional<Places> {
    Places starts;
    for (size_t first = 0, end = 0; first < places.size(); first = end) {
      for (++end; end < places.size() && places[end] == places[end - 1] + 1;) ++end;
      if (places[first] < 0 || end - first < static_cast<size_t>(span)) return std::nullopt;
      for (size_t i = first; i < end; i += span) starts.push_back(places[std::min(i, end - span)]);
    }
    return starts;
  };
  std::optional<Places> starts = vectors_over();
  if (!starts) {
    places.resize(std::max<size_t>(places.size(), span), places.back());
    std::iota(places.begin(), places.end(), Copy(planner, places));
    starts = vectors_over();
  }
  Feed terms{.kind = Feed::Kind::kVectors, .starts = {0}, .terms = planner.Floats(starts.value())};
  planner.Add(ReduceStep{.op = reduce.op,
                         .operands = {std::move(terms)},
                         .outs = {planner.OutputRun(output)},
                         .in_any_order = true});
}

int32_t SpacingOf(std::span<const int32_t> starts) {
  const int32_t spacing = starts[1] - starts[0];
  for (size_t i = 2; i < starts.size(); ++i) {
    if (starts[i] - starts[i - 1] != spacing) return ReduceStep::kUneven;
  }
  return spacing;
}

// Brings together the vectors that take the same factors, as a depthwise filter's positions do, if
// there are enough of them. A short group repeats its last vector.
void GroupBySharedFactor(ReduceStep& step) {
  constexpr size_t kGroup = ReduceStep::kSharingGroup;
  // Regrouping only this many at a time keeps what they read in cache.
  constexpr size_t kStretch = 1024;
  std::vector<int32_t> a_starts, b_starts, outs;
  for (size_t first = 0; first < step.outs.size(); first += kStretch) {
    std::map<int32_t, std::vector<size_t>> by_factor;
    for (size_t i = first; i < std::min(first + kStretch, step.outs.size()); ++i) {
      by_factor[step.operands[1].starts[i]].push_back(i);
    }
    for (const auto& [factor, vectors] : by_factor) {
      for (size_t i = 0; i < vectors.size() || i % kGroup != 0; ++i) {
        const size_t vector = vectors[std::min(i, vectors.size() - 1)];
        if (i % kGroup == 0) b_starts.push_back(factor);
        a_starts.push_back(step.operands[0].starts[vector]);
        outs.push_back(step.outs[vector]);
      }
    }
  }
  if (2 * outs.size() > 3 * step.outs.size()) return;
  for (size_t first = 0; first < outs.size(); first += kGroup) {
    step.spacings.push_back(SpacingOf({&a_starts[first], kGroup}));
  }
  step.operands[0].starts = std::move(a_starts);
  step.operands[1].starts = std::move(b_starts);
  step.outs = std::move(outs);
}

void AddInGroups(Planner& planner, ReduceStep step) {
  if (step.operands.size() == 2) GroupBySharedFactor(step);
  planner.Add(std::move(step));
}

// Every term of every vector. Places the output.
ReduceStep WholeStep(Planner& planner, ReduceOp op, const std::vector<Operand>& operands,
                     const Dealing& dealing, const Slots& output) {
  ReduceStep step{.op = op};
  bool may_splat = operands.size() == 2;
  for (const Operand& operand : operands) {
    may_splat &= step.operands.emplace_back(FeedFor(planner, operand, dealing, may_splat)).kind !=
                 Feed::Kind::kSplats;
  }
  if (step.operands.front().kind == Feed::Kind::kSplats) {
    std::swap(step.operands[0], step.operands[1]);
  }
  const int32_t out = PlaceOutput(planner, output, dealing);
  for (int32_t i = 0; i < dealing.vectors(); ++i) {
    step.outs.push_back(out + planner.Floats(i * planner.span()));
  }
  return step;
}

ReduceStep PartOf(const ReduceStep& whole, TermSet terms, const std::vector<int32_t>& vectors) {
  ReduceStep part{.op = whole.op};
  for (const int32_t vector : vectors) part.outs.push_back(whole.outs[vector]);
  for (const Feed& all : whole.operands) {
    Feed& feed = part.operands.emplace_back(Feed{all.kind, all.base});
    for (const int32_t vector : vectors) feed.starts.push_back(all.starts[vector]);
    for (size_t j = 0; j < all.terms.size(); ++j) {
      if ((terms >> j & 1) != 0) feed.terms.push_back(all.terms[j]);
    }
  }
  return part;
}

// Whether its factors are constants that leave a zero at zero, as an infinite one does not.
bool IgnoresZeros(const Program& program, const Grid& factors) {
  const SharedFloats values = program.Literals(factors.source);
  return values && std::ranges::all_of(*values, [](float value) { return std::isfinite(value); });
}

// The places of a window's source, with kAnyPlace for padding that cannot change a result. Empty if
// there is no such padding.
Places WithoutPadding(Planner& planner, const Reduce& reduce) {
  const Program& program = planner.program();
  if (reduce.a.columns.size() > 8 * sizeof(TermSet) ||
      (reduce.b && !IgnoresZeros(program, *reduce.b)))
    return {};
  Places places = planner.arena().PlacesOf(reduce.a.source);
  const float neutral = Identity(reduce.op);
  bool found = false;
  for (Place& place : places) {
    if (place > kZeroPlace ||
        program.LiteralAt(place == kZeroPlace ? kZeroSlot : LiteralSlot(place)) != neutral)
      continue;
    place = kAnyPlace;
    found = true;
  }
  return found ? places : Places();
}

// Nothing if the lanes of any vector meet padding at different terms.
std::optional<VectorsByTerms> SortByTerms(const Grid& grid, const Places& places,
                                          const Dealing& dealing) {
  const IndexList rows = grid.rows.At(dealing.order);
  const auto terms_of = [&](int32_t index) {
    const Place* row = &places[rows[index]];
    TermSet terms = 0;
    for (size_t j = 0; j < grid.columns.size(); ++j) {
      terms |= TermSet{row[grid.columns[j]] != kAnyPlace} << j;
    }
    return terms;
  };
  // Lanes that go through the channels meet the same padding.
  const int64_t step = EvenStep(rows, dealing.begins).value_or(-1);
  const auto is_alike = [](Place a, Place b) { return (a == kAnyPlace) == (b == kAnyPlace); };
  const bool lanes_agree =
      step >= 0 && std::equal(places.begin() + step, places.end(), places.begin(), is_alike);
  VectorsByTerms sorted;
  for (int32_t vector = 0; vector < dealing.vectors(); ++vector) {
    const TermSet terms = terms_of(dealing.begins[vector]);
    if (terms == 0) return std::nullopt;
    for (int32_t i = dealing.begins[vector] + 1; !lanes_agree && i < dealing.begins[vector + 1];
         ++i) {
      if (terms_of(i) != terms) return std::nullopt;
    }
    sorted[terms].push_back(vector);
  }
  return sorted;
}

// Reads a padded window where its data lies, with a step for each way in which windows overhang
// the edges. That saves both the padded copy and the terms that would read it.
bool PlanAroundPadding(Planner& planner, const Reduce& reduce, const Slots& output) {
  const Places places = WithoutPadding(planner, reduce);
  std::optional<Operand> windows =
      places.empty() ? std::nullopt : InPlace(reduce.a, IndexList(places));
  if (!windows) return false;
  std::vector<Operand> operands = {*std::move(windows)};
  if (reduce.b) operands.push_back(OperandOf(planner, *reduce.b));
  const Dealing dealing = Deal(operands, output.size(), planner.span(), kReductionWork);
  if (!HasStep(operands[0], dealing, 1)) return false;
  const std::optional<VectorsByTerms> sorted = SortByTerms(reduce.a, places, dealing);
  if (!sorted || std::ssize(*sorted) > 1 + dealing.vectors() / kFewestVectorsInStep) return false;
  const ReduceStep whole = WholeStep(planner, reduce.op, operands, dealing, output);
  for (const auto& [terms, vectors] : *sorted) AddInGroups(planner, PartOf(whole, terms, vectors));
  return true;
}

}  // namespace

void PlanOperation(Planner& planner, const Reduce& reduce, const std::vector<Slots>& outputs) {
  if (reduce.type != DataType::kFloat32) return PlanExactly(planner, reduce, outputs[0]);
  if (reduce.in_any_order) return PlanInAnyOrder(planner, reduce, outputs[0]);
  if (PlanAroundPadding(planner, reduce, outputs[0])) return;
  std::optional<Operand> windows = WithChannelsInLanes(planner, reduce);
  std::vector<Operand> operands = {windows ? *std::move(windows) : OperandOf(planner, reduce.a)};
  if (reduce.b) operands.push_back(OperandOf(planner, *reduce.b));
  const Dealing dealing = Deal(operands, outputs[0].size(), planner.span(), kReductionWork);
  AddInGroups(planner, WholeStep(planner, reduce.op, operands, dealing, outputs[0]));
}

}  // namespace runnel

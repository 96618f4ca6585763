#include "engine/analysis/grain.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "engine/analysis/dataflow.h"
#include "engine/analysis/sites.h"

namespace runnel {
namespace {

constexpr int64_t kLongestStride = 8192;
// How much longer a chunk is made, to see whether slower layers lie behind those that responded.
// One that is slower still fails the proof of cutting.
constexpr int64_t kLongestInnerStride = 16;
constexpr int64_t kMostSlotsForInnerStride = int64_t{1} << 24;

enum class Measure : uint8_t { kSite, kOutput, kNode };

// The extent of each site, and the size of each output and of each node's results.
using Extents = std::map<std::pair<Measure, std::string>, int64_t>;

Extents ExtentsOf(const Program& program) {
  Extents extents;
  for (const Site& site : program.sites) extents[{Measure::kSite, site.name}] = site.extent;
  for (const Port& output : program.outputs) {
    extents[{Measure::kOutput, output.name}] = output.slots.size();
  }
  for (const auto& [node, size] : SlotsByNode(program)) extents[{Measure::kNode, node}] = size;
  return extents;
}

class GrainFinder {
 public:
  GrainFinder(const Specialiser& model, const Specialisation& choice, const Length& time)
      : model_(model), choice_(choice) {
    for (const InputAxis axis : time.axes) known_ = std::gcd(known_, choice.size(axis));
    for (const InputAxis axis : time.axes) {
      steps_.inputs[axis.input] = {axis.axis, known_ == 0 ? 1 : choice.size(axis) / known_};
    }
    const InputAxis first = time.axes.front();
    responsive_ = time.responsive.size(first) / steps_.inputs[first.input].per_grain;
  }

  std::optional<Grain> Run() {
    std::optional<Probe> shorter = Lower(shortest_);
    while (!shorter && shortest_ < known_) {
      shortest_ = std::min(2 * shortest_, known_);
      shorter = Lower(shortest_);
    }
    if (!shorter) return std::nullopt;
    FindWhatResponds(shorter->program);
    if (responding_.empty()) return std::nullopt;
    while (spacing_ < shortest_ && !IsSpacing(spacing_)) ++spacing_;

    int64_t stride = 1;
    for (const Extents::key_type& name : responding_) {
      const std::optional<int64_t> first = NextRise(name, shortest_);
      const std::optional<int64_t> second = first ? NextRise(name, *first) : std::nullopt;
      if (!second && name.first == Measure::kNode) continue;
      if (!second) return std::nullopt;
      stride = std::lcm(stride, *second - *first);
      if (stride > kLongestStride) return std::nullopt;
    }
    const int64_t fewest = At(stride) ? 1 : (shortest_ + stride - 1) / stride;
    if (!At(fewest * stride) || !At((fewest + 1) * stride)) return std::nullopt;
    Grain grain{.timeline = steps_, .sites = sites_};
    grain.timeline.fewest_grains = fewest;
    for (auto& [input, time] : grain.timeline.inputs) time.per_grain *= stride;
    return grain;
  }

 private:
  std::optional<Probe> Lower(int64_t steps) {
    std::optional<Probe> probe = model_.Try(steps_.WithGrains(choice_, steps));
    extents_[steps] = probe ? std::optional(ExtentsOf(probe->program)) : std::nullopt;
    return probe;
  }

  // Nothing if the model takes no such length.
  const std::optional<Extents>& At(int64_t steps) {
    if (!extents_.contains(steps)) Lower(steps);
    return extents_.at(steps);
  }

  int64_t Extent(const Extents::key_type& name, int64_t steps) {
    const std::optional<Extents>& extents = At(steps);
    return extents && extents->contains(name) ? extents->at(name) : -1;
  }

  // Only likely distances are worth a lowering.
  bool IsSpacing(int64_t distance) {
    const bool is_likely =
        shortest_ % distance == 0 || std::has_single_bit(static_cast<uint64_t>(distance));
    return is_likely && At(shortest_ + distance);
  }

  // Lengthens the chunk for as long as that makes more sites or outputs grow.
  void FindWhatResponds(const Program& shorter) {
    for (int64_t steps = std::max(2 * shortest_, responsive_);;) {
      const std::optional<Probe> longer = Lower(steps);
      if (!longer) return;
      const size_t before = responding_.size();
      sites_.clear();
      for (const Site* site : SitesAlongTime(shorter, longer->program)) {
        sites_.push_back(*site);
        responding_.emplace(Measure::kSite, site->name);
      }
      const auto note_growth = [&](Measure measure) {
        bool grows = false;
        for (const auto& [name, extent] : *At(shortest_)) {
          if (name.first != measure || Extent(name, steps) <= extent) continue;
          responding_.insert(name);
          grows = true;
        }
        return grows;
      };
      // With only the last answer returned, no output shows a stride behind the last site.
      if (!note_growth(Measure::kOutput)) note_growth(Measure::kNode);
      if (responding_.size() == before) return;
      farthest_ = 4 * steps;
      // Past the first try, only a layer that has yet to respond is worth a longer one.
      const auto waits = [&](const Site& site) {
        return IsRecurrent(site) && site.extent == 1 &&
               !responding_.contains({Measure::kSite, site.name});
      };
      const int64_t factor =
          std::min(kLongestInnerStride, kMostSlotsForInnerStride / SlotCount(longer->program));
      if (steps >= kLongestStride || factor < 2 ||
          (before > 0 && std::ranges::none_of(shorter.sites, waits))) {
        return;
      }
      steps *= factor;
    }
  }

  // The least length past `steps` at which the site or output is larger.
  std::optional<int64_t> NextRise(const Extents::key_type& name, int64_t steps) {
    const int64_t before = Extent(name, steps);
    const auto rises = [&](int64_t extra) {
      return Extent(name, steps + extra * spacing_) > before;
    };
    int64_t high = 1;
    for (; !rises(high); high *= 2) {
      if (high * spacing_ >= std::min(farthest_, kLongestStride)) return std::nullopt;
    }
    for (int64_t low = high / 2; high - low > 1;) {
      const int64_t middle = std::midpoint(low, high);
      (rises(middle) ? high : low) = middle;
    }
    return steps + high * spacing_;
  }

  const Specialiser& model_;
  const Specialisation& choice_;
  // With grains of one step.
  Timeline steps_;
  // Lengths that the model takes.
  int64_t known_ = 0;
  int64_t shortest_ = 1;
  int64_t responsive_ = 0;
  // The distance between such lengths.
  int64_t spacing_ = 1;
  // No stride of what responds is longer.
  int64_t farthest_ = 0;
  std::map<int64_t, std::optional<Extents>> extents_;
  std::set<Extents::key_type> responding_;
  std::vector<Site> sites_;
};

}  // namespace

std::optional<Grain> FindGrain(const Specialiser& model, const Specialisation& choice,
                               const Length& time) {
  return GrainFinder(model, choice, time).Run();
}

}  // namespace runnel

#include "server/catalog/catalog.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "pipeline/inputs.h"
#include "pipeline/resumption.h"

namespace runnel {
namespace {

constexpr int kUnusedKeptForEachName = 2;

std::string Names(const Catalog::Models& models) {
  std::set<std::string> names;
  for (const auto& model : models) names.insert(Quoted(model->name));
  return names.empty() ? "none" : absl::StrJoin(names, ", ");
}

std::string Versions(std::span<const std::shared_ptr<const ServedModel>> models) {
  return absl::StrJoin(models, ", ", [](std::string* out, const auto& model) {
    absl::StrAppend(out, model->version);
  });
}

// Whether every checkpoint that would find `old` is served as well by `model`.
bool StandsFor(const ServedModel& model, const ServedModel& old) {
  return model.name == old.name && model.version == old.version &&
         model.written_origin == old.written_origin;
}

}  // namespace

void Catalog::Replace(Models models) {
  std::ranges::sort(models, [](const auto& a, const auto& b) {
    return std::tie(a->name, b->version) < std::tie(b->name, a->version);
  });
  std::vector<Replaced> candidates;  // These and the old set are freed after the lock.
  const std::lock_guard lock(mutex_);
  models_.swap(models);
  for (const auto& old : models) candidates.push_back({old, Clock::now()});
  candidates.insert(candidates.end(), replaced_.begin(), replaced_.end());
  replaced_.clear();
  for (const Replaced& candidate : candidates) {
    const auto stands_in = [&](const auto& model) { return StandsFor(*model, *candidate.model); };
    if (std::ranges::none_of(models_, stands_in)) replaced_.push_back(candidate);
  }
}

Catalog::Models Catalog::List() const {
  const std::lock_guard lock(mutex_);
  return models_;
}

absl::StatusOr<std::shared_ptr<const ServedModel>> Catalog::Find(
    std::string_view name, std::optional<int64_t> version, std::string_view checkpoint,
    const std::optional<Origin>& origin) const {
  const std::lock_guard lock(mutex_);
  if (!checkpoint.empty()) {
    std::shared_ptr<const ServedModel> closest;
    Distance least = Distance::kUpdate;
    const auto consider = [&](const std::shared_ptr<const ServedModel>& model) {
      if (model->name != name || model->version != version.value_or(model->version)) return false;
      const Distance distance = DistanceTo(*model, checkpoint, origin);
      if (distance >= least) return false;
      least = distance;
      closest = model;
      return true;
    };
    std::ranges::for_each(models_, consider);
    for (Replaced& replaced : replaced_) {
      if (consider(replaced.model)) replaced.last_used = Clock::now();
    }
    if (closest != nullptr) return closest;
  }
  const auto named = [&](const auto& model) { return model->name == name; };
  const auto first = std::ranges::find_if(models_, named);
  const auto last = std::find_if_not(first, models_.end(), named);
  if (first == last) {
    return absl::NotFoundError(
        absl::StrCat("no model is named ", Quoted(name), "; this server has ", Names(models_)));
  }
  if (version) {
    const auto found =
        std::ranges::find(first, last, *version, [](const auto& model) { return model->version; });
    if (found != last) return *found;
    return absl::NotFoundError(absl::StrCat("model ", Quoted(name), " has no version ", *version,
                                            "; this server has ", Versions({first, last})));
  }
  // Opening the stream says what is wrong with a checkpoint.
  return *first;
}

bool Catalog::Knows(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto named = [&](const auto& model) { return model->name == name; };
  return std::ranges::any_of(models_, named) ||
         std::ranges::any_of(replaced_, named, &Replaced::model);
}

bool Catalog::ReleaseUnused(std::chrono::milliseconds kept_for, Clock::time_point now) const {
  Models released;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  const auto in_use = [](const Replaced& replaced) { return replaced.model.use_count() > 1; };
  for (Replaced& replaced : replaced_) {
    if (in_use(replaced)) replaced.last_used = now;
  }
  std::ranges::stable_sort(replaced_, std::greater(), &Replaced::last_used);
  std::map<std::string, int> unused;
  for (Replaced& replaced : replaced_) {
    if (in_use(replaced)) continue;
    const bool too_many = ++unused[replaced.model->name] > kUnusedKeptForEachName;
    if (too_many || kept_for.count() == 0 || now - replaced.last_used >= kept_for) {
      released.push_back(std::move(replaced.model));
    }
  }
  std::erase_if(replaced_, [](const Replaced& replaced) { return replaced.model == nullptr; });
  return !released.empty();
}

}  // namespace runnel

#include "server/streams/catalog.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "server/streams/checkpoint.h"
#include "server/streams/inputs.h"

namespace runnel {
namespace {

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

}  // namespace

void Catalog::Replace(Models models) {
  std::ranges::sort(models, [](const auto& a, const auto& b) {
    return std::tie(a->name, b->version) < std::tie(b->name, a->version);
  });
  const std::lock_guard lock(mutex_);
  models_.swap(models);  // The old set is freed after the lock.
}

Catalog::Models Catalog::List() const {
  const std::lock_guard lock(mutex_);
  return models_;
}

absl::StatusOr<std::shared_ptr<const ServedModel>> Catalog::Find(
    std::string_view name, std::optional<int64_t> version, std::string_view checkpoint) const {
  const std::lock_guard lock(mutex_);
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
  // Where none matches, opening the stream says what is wrong with the checkpoint.
  const std::string_view fingerprint = CheckpointFingerprint(checkpoint);
  const auto writer = std::find_if(
      first, last, [&](const auto& model) { return model->fingerprint == fingerprint; });
  return writer != last ? *writer : *first;
}

}  // namespace runnel

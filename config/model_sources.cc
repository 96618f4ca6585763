#include "config/model_sources.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <filesystem>
#include <map>
#include <set>

#include "config/model_files.h"
#include "config/triton_model.h"
#include "config/wording.h"
#include "engine/model_names.h"
#include "pipeline/keys/key.h"
#include "pipeline/recipes.h"
#include "pipeline/settings/model_settings.h"

namespace runnel {
namespace {

struct Candidate {
  ModelFile file;
  // Indices of the entries whose path led to it.
  std::set<size_t> entries;
  Assignments<ModelSettings> settings;
  // Flags, once the command line has named it or given it a setting.
  Wording wording = AsYamlKeys;
};
using Candidates = std::map<std::pair<std::string, int64_t>, Candidate>;

bool IsFromFlags(const ModelEntry& entry) { return entry.origin.empty(); }

template <class... Parts>
absl::Status EntryError(const ModelEntry& entry, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(entry.origin, parts...));
}

// A folder is one model if a recipe is given for it, by its own entry or by one with no path.
absl::StatusOr<std::vector<ModelFile>> FilesOf(const ModelEntry& entry,
                                               const std::vector<ModelEntry>& entries,
                                               std::vector<std::string>* skipped = nullptr) {
  const std::string name = entry.name.empty() ? FolderName(entry.path) : entry.name;
  const bool for_recipe = std::ranges::any_of(entries, [&](const ModelEntry& other) {
    const bool covers = other.path.empty() && (other.name.empty() || other.name == name);
    return (&other == &entry || covers) && !Applied(other.settings).recipe.empty();
  });
  return FindModelFiles(entry.path, for_recipe, skipped);
}

// The parts of one model may each load, or fail to, and neither would say what the user needs.
void AdviseOnRecipes(const std::vector<ModelFile>& files, const ModelEntry& entry) {
  const WordingScope wording(IsFromFlags(entry) ? AsFlags : AsYamlKeys);
  std::map<std::string, int> models_in_folder;
  for (const ModelFile& file : files) {
    const std::filesystem::path path = file.path;
    if (std::error_code error; !IsPipelineFile(path) && is_regular_file(path, error)) {
      ++models_in_folder[path.parent_path()];
    }
  }
  for (const auto& [folder, models] : models_in_folder) {
    const std::string advice = models > 1 ? RecipeAdvice(folder) : "";
    if (advice.empty()) continue;
    spdlog::warn("{} is taken for {} separate models. {}", folder, models,
                 std::string(absl::StripLeadingAsciiWhitespace(advice)));
  }
}

absl::Status AddFiles(const std::vector<ModelEntry>& entries, size_t index,
                      Candidates& candidates) {
  const ModelEntry& entry = entries[index];
  std::vector<std::string> skipped;
  const absl::StatusOr<std::vector<ModelFile>> files = FilesOf(entry, entries, &skipped);
  for (const std::string& line : skipped) spdlog::warn("{}", line);
  if (!files.ok()) return EntryError(entry, files.status().message());
  AdviseOnRecipes(*files, entry);
  for (ModelFile file : *files) {
    if (!entry.name.empty()) {
      if (file.name != files->front().name) {
        return EntryError(entry, "a name is for one model, but ", entry.path, " holds several");
      }
      file.name = entry.name;
    }
    // Names go into protobuf strings and metric labels, where one bad byte spoils the whole reply.
    if (!IsUtf8(file.name)) return EntryError(entry, "the name of ", file.path, " is not UTF-8");
    const auto [place, added] = candidates.insert({{file.name, file.version}, {file}});
    const std::string& other = place->second.file.path;
    if (std::error_code error; !added && !std::filesystem::equivalent(other, file.path, error)) {
      return EntryError(entry, other, " and ", file.path, " are both version ", file.version,
                        " of '", file.name, "'; rename one, or give it a name in a --config file");
    }
    place->second.entries.insert(index);
    if (IsFromFlags(entry)) place->second.wording = AsFlags;
  }
  return absl::OkStatus();
}

// Returns those of `settings` that are about the whole model or about a tensor that it has.
Assignments<ModelSettings> Applicable(Assignments<ModelSettings> settings, const ModelFile& file,
                                      const ModelLimits& limits) {
  if (std::ranges::none_of(settings,
                           [](const auto& one) { return TensorNamedBy(one).has_value(); })) {
    return settings;
  }
  const std::optional<ModelNames> names = ModelNames::Read(file.path, limits);
  if (!names) return settings;
  std::erase_if(settings, [&](const Assignment<ModelSettings>& assignment) {
    const std::optional<std::string> tensor = TensorNamedBy(assignment);
    return tensor && !names->Has(*tensor);
  });
  return settings;
}

absl::Status AddSettings(const ModelEntry& entry, size_t index, const ModelLimits& limits,
                         Candidates& candidates) {
  std::vector<Candidate*> covered;
  for (auto& [key, candidate] : candidates) {
    const bool named = entry.name.empty() || entry.name == candidate.file.name;
    if (entry.path.empty() ? named : candidate.entries.contains(index)) {
      covered.push_back(&candidate);
    }
  }
  if (covered.empty()) return EntryError(entry, "no path holds a model named '", entry.name, "'");

  const bool one_model = covered.front()->file.name == covered.back()->file.name;
  Assignments<ModelSettings> unused = entry.settings;
  for (Candidate* candidate : covered) {
    const auto used =
        one_model ? entry.settings : Applicable(entry.settings, candidate->file, limits);
    Override(used, candidate->settings);
    if (IsFromFlags(entry) && !used.empty()) candidate->wording = AsFlags;
    for (const auto& assignment : used) std::erase(unused, assignment);
  }
  if (unused.empty()) return absl::OkStatus();
  const WordingScope wording(IsFromFlags(entry) ? AsFlags : AsYamlKeys);
  return EntryError(
      entry, Mention({.key = unused[0].setting->key.c_str(), .value = "$0"}, unused[0].value),
      ": none of the models has an input or output of that name");
}

}  // namespace

absl::StatusOr<std::vector<ModelSource>> FindModelSources(const std::vector<ModelEntry>& entries,
                                                          const ModelLimits& limits) {
  Candidates candidates;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].path.empty()) continue;
    if (absl::Status status = AddFiles(entries, i, candidates); !status.ok()) return status;
  }
  if (candidates.empty()) {
    return absl::InvalidArgumentError("no model to serve; give a file or a folder under 'models'");
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    absl::Status status = AddSettings(entries[i], i, limits, candidates);
    if (!status.ok()) return status;
  }
  std::vector<ModelSource> sources;
  for (const auto& [key, candidate] : candidates) {
    const ModelFile& file = candidate.file;
    sources.push_back(
        {file.name, file.version, file.path, SettingsFor(file, Applied(candidate.settings))});
    sources.back().settings.model.limits = limits;
    sources.back().settings.wording = candidate.wording;
  }
  return sources;
}

std::string ModelsStamp(const std::vector<ModelEntry>& entries) {
  std::string stamp;
  for (const ModelEntry& entry : entries) {
    if (entry.path.empty()) continue;
    for (const ModelFile& file : FilesOf(entry, entries).value_or(std::vector<ModelFile>{})) {
      absl::StrAppend(&stamp, file.path, ModelStamp(file.path), file.repository_stamp);
    }
  }
  return stamp;
}

}  // namespace runnel

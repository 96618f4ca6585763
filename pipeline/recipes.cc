// A recipe's file has a head, a line of "---", and then the pipeline, in which ${KEY} stands for:
//
//   files     KEY: a pattern. The recipe takes a folder. Without these, it takes one file,
//   ${model}. variants  The first whose `tensors` the file has gives its other keys. each      A
//   pattern. A line with ${name} or ${file} is repeated for each further file.
#include "pipeline/recipes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>

#include "engine/model_names.h"
#include "engine/wording.h"
#include "pipeline/file/files.h"
#include "pipeline/file/section.h"
#include "pipeline/inputs.h"
#include "pipeline/stages/events.h"

namespace runnel {
namespace {

namespace fs = std::filesystem;
using Values = std::map<std::string, std::string>;

struct Recipe {
  struct Variant {
    std::vector<std::string> tensors;
    Values values;
  };

  Values files;
  std::vector<Variant> variants;
  std::string each;
  std::string pipeline;
};

std::string Placeholder(const std::string& key) { return "${" + key + "}"; }

Recipe ParseRecipe(const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, "\n---\n");
  Recipe recipe{.pipeline = parts.second};
  Section head(ParseYaml(parts.first, "recipe", /*numbered=*/true));
  if (const auto files = head.Find("files")) {
    for (const Field& file : files->Members()) recipe.files[file.key()] = file.Text();
  }
  if (const auto each = head.Find("each")) recipe.each = each->Text();
  for (const Field& item : head.Need("variants").Items()) {
    Recipe::Variant& variant = recipe.variants.emplace_back();
    for (const Field& field : item.Members()) {
      if (field.key() != "tensors") {
        variant.values[Placeholder(field.key())] = field.Text();
        continue;
      }
      for (const Field& tensor : field.Items()) variant.tensors.push_back(tensor.Text());
    }
  }
  return recipe;
}

const std::map<std::string, Recipe>& Recipes() {
  static const auto recipes = [] {
    const Values texts = {
#include "recipes.inc"
    };
    std::map<std::string, Recipe> parsed;
    for (const auto& [name, text] : texts) parsed[name] = ParseRecipe(text);
    return parsed;
  }();
  return recipes;
}

const Recipe::Variant* VariantFor(const Recipe& recipe, const std::optional<ModelNames>& names) {
  const auto has = [&](const std::string& tensor) { return names && names->Has(tensor); };
  for (const Recipe::Variant& variant : recipe.variants) {
    if (std::ranges::all_of(variant.tensors, has)) return &variant;
  }
  return nullptr;
}

bool IsFolder(const std::string& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

// Empty if the folder has each of the recipe's files.
std::string MissingFile(const Recipe& recipe, const fs::path& folder) {
  for (const auto& [key, pattern] : recipe.files) {
    if (FilesMatching(folder, pattern).empty()) return pattern;
  }
  return "";
}

std::vector<std::string> FurtherFiles(const Recipe& recipe, const std::string& folder) {
  std::vector<std::string> files = FilesMatching(folder, recipe.each);
  for (const auto& [key, pattern] : recipe.files) {
    for (const std::string& own : FilesMatching(folder, pattern)) std::erase(files, own);
  }
  // Another recipe's model may lie beside them, as openWakeWord ships Silero's.
  std::erase_if(files, [&](const std::string& file) {
    const auto names = ModelNames::Read(fs::path(folder) / file, {});
    return std::ranges::any_of(Recipes(), [&](const auto& other) {
      return other.second.files.empty() && VariantFor(other.second, names) != nullptr;
    });
  });
  return files;
}

}  // namespace

std::vector<std::string> RecipeNames() {
  std::vector<std::string> names;
  for (const auto& [name, recipe] : Recipes()) names.push_back(name);
  return names;
}

absl::StatusOr<std::string> RecipeText(std::string_view name, const std::string& path,
                                       bool in_place) {
  const auto found = Recipes().find(absl::AsciiStrToLower(std::string(name)));
  if (found == Recipes().end()) {
    return absl::NotFoundError(absl::StrCat("no recipe is named ", Quoted(name), "; expected ",
                                            absl::StrJoin(RecipeNames(), ", ")));
  }
  const Recipe& recipe = found->second;
  const auto refuse = [&](const auto&... why) {
    return absl::InvalidArgumentError(absl::StrCat(path, ": recipe ", found->first, " ", why...));
  };
  const Recipe::Variant* variant = &recipe.variants.front();
  std::vector<std::string> further = {"word.onnx"};
  if (!path.empty() && recipe.files.empty()) {
    if (IsFolder(path)) return refuse("takes a file, not a folder");
    // The load says why a file cannot be read. A lone variant may fit under other names.
    const auto names = ModelNames::Read(path, {});
    if (const Recipe::Variant* fitting = VariantFor(recipe, names)) {
      variant = fitting;
    } else if (names && recipe.variants.size() > 1) {
      return refuse("does not fit this model, which would have the tensors ",
                    absl::StrJoin(variant->tensors, ", "));
    }
  } else if (!path.empty()) {
    if (!IsFolder(path)) return refuse("takes the folder that holds its files");
    if (const std::string missing = MissingFile(recipe, path); !missing.empty()) {
      return refuse("needs a file named ", missing, " in the folder");
    }
    if (!recipe.each.empty()) further = FurtherFiles(recipe, path);
    if (further.empty()) return refuse("needs at least one more model in the folder");
  }

  const fs::path folder = in_place ? "" : path;
  Values values = variant->values;
  const fs::path model = path.empty() ? "model.onnx" : path;
  values[Placeholder("model")] = JsonText((in_place ? model.filename() : model).string());
  for (const auto& [key, pattern] : recipe.files) {
    values[Placeholder(key)] = JsonText((folder / pattern).string());
  }
  std::string text;
  for (const absl::string_view line : absl::StrSplit(recipe.pipeline, '\n', absl::SkipEmpty())) {
    const bool repeats = absl::StrContains(line, Placeholder("name"));
    for (const std::string& file : repeats ? further : std::vector<std::string>{""}) {
      values[Placeholder("name")] = JsonText(fs::path(file).stem().string());
      values[Placeholder("file")] = JsonText((folder / file).string());
      absl::StrAppend(&text, absl::StrReplaceAll(line, values), "\n");
    }
  }
  return text;
}

std::string RecipeAdvice(const std::string& path) {
  const bool is_folder = IsFolder(path);
  const std::optional<ModelNames> names = is_folder ? std::nullopt : ModelNames::Read(path, {});
  for (const auto& [name, recipe] : Recipes()) {
    const bool takes_folder = !recipe.files.empty();
    if (is_folder ? !takes_folder || !MissingFile(recipe, path).empty()
                  : VariantFor(recipe, names) == nullptr) {
      continue;
    }
    return absl::StrCat("\nIt fits a recipe, which takes audio and does the whole job: load ",
                        takes_folder && !is_folder ? "its folder" : "it", " with ",
                        Mention(setting::kRecipe, name));
  }
  return "";
}

bool IsPipelineFile(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".pipeline.yaml") ||
         absl::EndsWithIgnoreCase(path, ".pipeline.yml");
}

}  // namespace runnel

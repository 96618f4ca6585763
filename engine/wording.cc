#include "engine/wording.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include <utility>

namespace runnel {
namespace {

thread_local Wording current_wording = AsFields;

}  // namespace

std::string AsFields(const SettingName& setting, std::span<const std::string> parts) {
  if (&setting == &setting::kNoun) return "option";
  return absl::StrCat("`", setting.field, FillIn(setting.assignment, parts), "`");
}

std::string FillIn(const std::string& form, std::span<const std::string> parts) {
  if (parts.empty()) return absl::StrContains(form, "$") ? "" : form;
  std::vector<std::pair<std::string, std::string>> replacements;
  for (const std::string& part : parts) {
    replacements.emplace_back(absl::StrCat("$", replacements.size()), part);
  }
  return absl::StrReplaceAll(form, replacements);
}

WordingScope::WordingScope(Wording wording) : outer_(std::exchange(current_wording, wording)) {}

WordingScope::~WordingScope() { current_wording = outer_; }

Wording CurrentWording() { return current_wording; }

}  // namespace runnel

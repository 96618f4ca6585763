#include "config/wording.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <yaml-cpp/yaml.h>

namespace runnel {

std::string FlagFor(const std::string& key) {
  return "--" + absl::StrReplaceAll(key, {{"_", "-"}, {".", "-"}});
}

std::string AsFlags(const SettingName& setting, std::span<const std::string> parts) {
  if (&setting == &setting::kNoun) return "flag";
  const std::string key = setting.key;
  const std::string value = FillIn(setting.value, parts);
  if (key.empty()) return absl::StrCat("'", value, "'");
  return absl::StrCat(FlagFor(key), value.empty() ? "" : " ", value);
}

std::string AsYamlKeys(const SettingName& setting, std::span<const std::string> parts) {
  if (&setting == &setting::kNoun) return "setting";
  const std::string key = setting.key;
  const std::string value = FillIn(setting.value, parts);
  if (key.empty() || value.empty()) return absl::StrCat("`", key, value, "`");
  // The emitter quotes a name that YAML would misread.
  return absl::StrCat("`", key, ": ", YAML::Dump(YAML::Node(value)), "`");
}

}  // namespace runnel

// Offers a table of settings as command-line flags.
#pragma once

#include <vector>

#include "cli/flags/flag.h"
#include "config/wording.h"
#include "pipeline/settings/setting.h"

namespace runnel {

// The flags append to `given`, which must outlive them. Applied(given) is the result.
template <class Target>
std::vector<Flag> SettingFlags(const std::vector<Setting<Target>>& table,
                               Assignments<Target>& given) {
  std::vector<Flag> flags;
  for (const Setting<Target>& setting : table) {
    const auto set = [&setting, &given](const std::string& text) {
      return Assign(setting, setting.kind == SettingKind::kSwitch ? "true" : text, given);
    };
    const std::string value_name = setting.kind == SettingKind::kSwitch ? "" : setting.value_name;
    flags.push_back({FlagFor(setting.key), value_name, setting.help, set, setting.repeatable()});
  }
  return flags;
}

}  // namespace runnel

// One description of a setting serves both its flag and its YAML key.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace runnel {

enum class SettingKind : uint8_t {
  kValue,
  kSwitch,  // A flag with no value; true or false in a configuration file.
  kPath,    // In a configuration file, relative to that file.
  kList,    // Repeatable. A list that overrides another replaces it whole.
  kNamed,   // Repeatable, as NAME=VALUE. Overridden name by name.
  // As kNamed. In a configuration file, a VALUE that ends in .npy is relative to that file.
  kNamedOrFile,
  // As kNamed, for NAME.KEY=VALUE, where VALUE is YAML. A configuration file may nest the keys.
  kDotted,
};

template <class Target>
struct Setting {
  // "overlap_add"; inside a YAML section, "tls.key".
  std::string key;
  // How the help shows the value: "NAME=HOP".
  std::string value_name;
  std::string help;
  // Takes one value as typed. An error says what was expected, and leaves naming the setting to
  // the caller.
  std::function<absl::Status(const std::string&, Target&)> apply;
  SettingKind kind = SettingKind::kValue;

  bool repeatable() const { return kind >= SettingKind::kList; }
};

// A value that its setting has accepted, kept so that it can be applied on top of others.
template <class Target>
struct Assignment {
  const Setting<Target>* setting = nullptr;
  std::string value;

  bool operator==(const Assignment&) const = default;
};

template <class Target>
using Assignments = std::vector<Assignment<Target>>;

// Checks `value` and appends it. `setting` must outlive the list.
template <class Target>
absl::Status Assign(const Setting<Target>& setting, const std::string& value,
                    Assignments<Target>& assignments) {
  Target trial;
  absl::Status status = setting.apply(value, trial);
  if (status.ok()) assignments.push_back({&setting, value});
  return status;
}

template <class Target>
void Override(const Assignments<Target>& later, Assignments<Target>& earlier) {
  for (const Assignment<Target>& assignment : later) {
    if (assignment.setting->kind != SettingKind::kList) continue;
    std::erase_if(earlier, [&](const auto& old) { return old.setting == assignment.setting; });
  }
  earlier.insert(earlier.end(), later.begin(), later.end());
}

// The defaults, with `assignments` applied in order.
template <class Target>
Target Applied(const Assignments<Target>& assignments) {
  Target target;
  for (const auto& [setting, value] : assignments) setting->apply(value, target).IgnoreError();
  return target;
}

}  // namespace runnel

// How the command line and a configuration file word the settings that messages name.
#pragma once

#include <span>
#include <string>

#include "engine/wording.h"

namespace runnel {

// "--overlap-add" for "overlap_add", and "--tls-key" for "tls.key".
std::string FlagFor(const std::string& key);

// --frame input=576:512
std::string AsFlags(const SettingName& setting, std::span<const std::string> parts);
// `frame: input=576:512`
std::string AsYamlKeys(const SettingName& setting, std::span<const std::string> parts);

}  // namespace runnel

// The model flags, which are also the keys of a model in a configuration file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/served_model.h"
#include "pipeline/settings/setting.h"

namespace runnel {

const std::vector<Setting<ModelSettings>>& ModelSettingTable();

// The input or output that an assignment is about. Unset if it is about the whole model.
std::optional<std::string> TensorNamedBy(const Assignment<ModelSettings>& assignment);

// Whether the value of a setting of kind kNamedOrFile is a path.
bool NamesFile(const std::string& value);

}  // namespace runnel

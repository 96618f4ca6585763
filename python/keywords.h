// The model settings, as keywords of runnel.load.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/served_model.h"

namespace runnel::python {

// A key of the table of model settings, and one value as its flag would take it.
using Keyword = std::pair<std::string, std::string>;

absl::StatusOr<ModelSettings> SettingsOf(const std::vector<Keyword>& keywords);

// frame={"input": "576:512"}
std::string AsKeywords(const SettingName& setting, std::span<const std::string> parts);

}  // namespace runnel::python

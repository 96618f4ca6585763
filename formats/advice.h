// The settings that messages about files name.
#pragma once

#include "engine/wording.h"

namespace runnel::setting {

inline constexpr SettingName kColumns = {"columns", "", "`columns`"};
inline constexpr SettingName kRaw = {"raw", "", "AudioReader::OpenRaw"};

}  // namespace runnel::setting

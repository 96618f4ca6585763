// Messages name settings, and each front end words them as its users type them:
//
//   Refuse("pin it with ", Mention(setting::kPinned, name, 0));
//
// gives `--set sr=0` in the command, and `ModelOptions::pinned["sr"] = "0"` by default. Nothing
// reads a message once it is written, so the names in it stay as they are.
#pragma once

#include <absl/strings/str_cat.h>

#include <span>
#include <string>
#include <vector>

namespace runnel {

// In `value` and `assignment`, $0, $1 and $2 stand for the parts that a message gives.
struct SettingName {
  // As text.
  const char* key = "";
  const char* value = "";
  // As C++.
  const char* field = "";
  const char* assignment = "";
};

namespace setting {

// What the front end calls a setting, such as "flag".
inline constexpr SettingName kNoun = {};
inline constexpr SettingName kPinned = {"set", "$0=$1", "ModelOptions::pinned", R"(["$0"] = "$1")"};
inline constexpr SettingName kShape = {"shape", "$0=$1", "ModelOptions::shapes",
                                       R"(["$0"] = {$1})"};
// A size in a shape, which has no key of its own.
inline constexpr SettingName kFreeSize = {"", "any", "kAnySize"};
inline constexpr SettingName kStatePair = {"state", "$0=$1", "ModelOptions::state_pairs",
                                           R"( = {{"$0", "$1"}})"};
inline constexpr SettingName kPairsInOrder = {"state", "in-order", "ModelOptions::pairs_in_order"};
inline constexpr SettingName kStateCarry = {"state", "carry", "StateMode::kCarry"};
inline constexpr SettingName kStateNone = {"state", "none", "StateMode::kNone"};
inline constexpr SettingName kStateOnly = {"state", "only", "StateMode::kOnly"};
inline constexpr SettingName kInitial = {"initial", "$0=$1", "ModelOptions::initial",
                                         R"(["$0"] = "$1")"};
inline constexpr SettingName kStartFromFile = {"initial", "file", "HiddenStart::kFile"};
inline constexpr SettingName kStartFromZero = {"initial", "zero", "HiddenStart::kZero"};
inline constexpr SettingName kOutput = {"output", "$0", "ModelOptions::outputs", R"( = {"$0"})"};
inline constexpr SettingName kPrecision = {"precision", "", "ModelOptions::precision"};
inline constexpr SettingName kFrame = {"frame", "$0=$1:$2", "ModelSettings::frames",
                                       R"(["$0"] = {$1, $2})"};
inline constexpr SettingName kOverlapAdd = {"overlap_add", "$0=$1", "ModelSettings::overlap_add",
                                            R"(["$0"] = $1)"};
inline constexpr SettingName kSampleRate = {"sample_rate", "$0", "ModelSettings::sample_rate",
                                            " = $0"};
inline constexpr SettingName kUnscaled = {"unscaled", "", "ModelSettings::unscaled"};
inline constexpr SettingName kRecipe = {"recipe", "$0", "ModelSettings::recipe", R"( = "$0")"};
inline constexpr SettingName kStage = {"stage", "$0=$1", "ModelSettings::stage_settings",
                                       R"(["$0"] = "$1")"};

}  // namespace setting

using Wording = std::string (*)(const SettingName& setting, std::span<const std::string> parts);

// The C++ library's own, and the default.
std::string AsFields(const SettingName& setting, std::span<const std::string> parts);

// For a Wording. Empty if `form` takes parts and there are none, as when a message names no value.
std::string FillIn(const std::string& form, std::span<const std::string> parts);

// Sets the wording of the thread that made it, for as long as it lives. A model keeps the one that
// it was loaded under.
class WordingScope {
 public:
  explicit WordingScope(Wording wording);
  ~WordingScope();
  WordingScope(const WordingScope&) = delete;
  WordingScope& operator=(const WordingScope&) = delete;

 private:
  Wording outer_;
};

Wording CurrentWording();

template <class... Parts>
std::string Mention(const SettingName& setting, const Parts&... parts) {
  return CurrentWording()(setting, std::vector<std::string>{absl::StrCat(parts)...});
}

}  // namespace runnel

#include "python/keywords.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "formats/advice.h"
#include "pipeline/settings/model_settings.h"

namespace runnel::python {
namespace {

std::string StringLiteral(const std::string& text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

std::string Literal(const std::string& text) {
  const bool whole_number = !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit) &&
                            (text.size() == 1 || text[0] != '0');
  return whole_number ? text : StringLiteral(text);
}

}  // namespace

absl::StatusOr<ModelSettings> SettingsOf(const std::vector<Keyword>& keywords) {
  const std::vector<Setting<ModelSettings>>& table = ModelSettingTable();
  ModelSettings settings{.wording = AsKeywords};
  for (const auto& [key, value] : keywords) {
    const auto found = std::ranges::find(table, key, &Setting<ModelSettings>::key);
    const absl::Status status = found == table.end() ? absl::NotFoundError("no such setting")
                                                     : found->apply(value, settings);
    if (!status.ok()) return absl::InvalidArgumentError(absl::StrCat(key, ": ", status.message()));
  }
  return settings;
}

std::string AsKeywords(const SettingName& setting, std::span<const std::string> parts) {
  if (&setting == &setting::kNoun) return "keyword";
  if (&setting == &setting::kUnscaled) return "unscaled=True";
  if (&setting == &setting::kRaw) return "to be given as bytes, with `encoding`";
  const std::string key = setting.key;
  const std::string form = setting.value;
  const std::string value = FillIn(form, parts);
  if (key.empty()) return StringLiteral(value);
  if (value.empty()) return absl::StrCat("`", key, "`");
  if (!form.starts_with("$0=")) return absl::StrCat(key, "=", Literal(value));
  return absl::StrCat(key, "={", StringLiteral(parts[0]), ": ",
                      Literal(value.substr(parts[0].size() + 1)), "}");
}

}  // namespace runnel::python

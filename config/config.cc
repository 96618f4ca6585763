#include "config/config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <set>

#include "config/wording.h"
#include "pipeline/settings/model_settings.h"
#include "pipeline/settings/text_file.h"

namespace runnel {
namespace {

// yaml-cpp reports its own errors this way, so one handler gives every error its line.
[[noreturn]] void Refuse(const YAML::Node& where, const std::string& message) {
  throw YAML::Exception(where.Mark(), message);
}

struct Field {
  std::string key;
  // Its line is the one to report for an empty value, which has none of its own.
  YAML::Node key_node;
  YAML::Node value;
};

// Keys may be typed as their flags are.
std::string Canonical(const std::string& key) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(key), {{"-", "_"}});
}

// A list's items, or a lone value as a list of one.
std::vector<YAML::Node> ItemsOf(const YAML::Node& node) {
  if (!node.IsSequence()) return {node};
  return {node.begin(), node.end()};
}

std::vector<Field> FieldsOf(const YAML::Node& map, const std::string& what, int& merges_left) {
  if (!map.IsMap() && !map.IsNull()) Refuse(map, what + ": expected 'key: value' lines");
  std::vector<Field> fields;
  std::vector<YAML::Node> merged;
  std::set<std::string> seen;
  for (const auto& pair : map) {
    const std::string& key = pair.first.Scalar();
    if (!seen.insert(key).second) Refuse(pair.first, absl::StrCat("'", key, "' is given twice"));
    if (key == "<<") {
      merged = ItemsOf(pair.second);
    } else {
      fields.push_back({key, pair.first, pair.second});
    }
  }
  // A map's own keys come before merged ones, and earlier maps before later.
  for (const YAML::Node& other : merged) {
    if (--merges_left < 0) Refuse(map, what + ": its merge keys are circular, or too many");
    for (const Field& field : FieldsOf(other, "<<", merges_left)) {
      const auto is_same = [&](const Field& own) {
        return Canonical(own.key) == Canonical(field.key);
      };
      if (std::ranges::none_of(fields, is_same)) fields.push_back(field);
    }
  }
  return fields;
}

std::vector<Field> FieldsOf(const YAML::Node& map, const std::string& what) {
  int merges_left = 64;
  return FieldsOf(map, what, merges_left);
}

std::string TextOf(const YAML::Node& node, const Field& field, const std::string& wanted) {
  if (node.IsScalar()) return node.Scalar();
  const char* found = node.IsNull() ? "nothing" : node.IsMap() ? "a map" : "a list";
  Refuse(field.key_node, absl::StrCat(field.key, ": expected ", wanted, ", but got ", found));
}

std::string FlowText(const YAML::Node& node) {
  YAML::Emitter text;
  text.SetMapFormat(YAML::Flow);
  text.SetSeqFormat(YAML::Flow);
  return (text << node).c_str();
}

// "a.b=1", for `a.b: 1` and for `a: {b: 1}`.
std::vector<std::string> DottedTexts(const Field& field) {
  if (absl::StrContains(field.key, ".") || !field.value.IsMap()) {
    return {absl::StrCat(field.key, "=", FlowText(field.value))};
  }
  std::vector<std::string> texts;
  for (const Field& inner : FieldsOf(field.value, field.key)) {
    texts.push_back(absl::StrCat(field.key, ".", inner.key, "=", FlowText(inner.value)));
  }
  return texts;
}

// `others` are the keys that the table does not have.
template <class Target>
const Setting<Target>& Find(const std::vector<Setting<Target>>& table, const std::string& section,
                            const Field& field, std::set<std::string> others) {
  for (const Setting<Target>& setting : table) {
    if (setting.key == section + Canonical(field.key)) return setting;
    if (!setting.key.starts_with(section)) continue;
    const std::string rest = setting.key.substr(section.size());
    others.insert(rest.substr(0, rest.find('.')));
  }
  Refuse(field.key_node, absl::StrCat("unknown key '", section, field.key, "'; expected one of ",
                                      absl::StrJoin(others, ", ")));
}

bool IsSection(const std::string& key) {
  return std::ranges::any_of(ServerSettingTable(), [&](const Setting<ServerSettings>& setting) {
    return setting.key.starts_with(key + ".");
  });
}

// The parser's own messages do not name the mistakes that cannot be seen.
const char* InvisibleCause(const std::string& text) {
  if (absl::StrContains(text, "\t")) return "; the file has tabs, and YAML is indented with spaces";
  if (absl::StrContains(text, "\u00A0")) return "; the file has no-break spaces in place of spaces";
  return "";
}

class Reader {
 public:
  explicit Reader(std::string path) : path_(std::move(path)) {}

  Config Read(const YAML::Node& root) const {
    Config config;
    for (const Field& field : FieldsOf(root, "the file")) {
      const std::string key = Canonical(field.key);
      if (key == "models") {
        if (field.value.IsNull()) continue;
        for (const YAML::Node& item : ItemsOf(field.value)) {
          // A dash with nothing after it is what commenting out a model leaves.
          if (!item.IsNull()) config.models.push_back(ReadModel(item, field));
        }
      } else if (IsSection(key)) {
        for (const Field& inner : FieldsOf(field.value, key)) {
          ReadSetting(Find(ServerSettingTable(), key + ".", inner, {}), inner, config.server);
        }
      } else {
        ReadSetting(Find(ServerSettingTable(), "", field, {"models"}), field, config.server);
      }
    }
    return config;
  }

  std::string Origin(const YAML::Mark& mark) const {
    return absl::StrCat(path_, ":", std::max(mark.line, 0) + 1, ": ");
  }

 private:
  ModelEntry ReadModel(const YAML::Node& item, const Field& models) const {
    ModelEntry entry{.origin = Origin(item.Mark())};
    if (!item.IsMap()) {
      entry.path = Resolve(TextOf(item, models, "a path or a model's settings"));
    } else {
      for (const Field& field : FieldsOf(item, "a model")) ReadModelField(field, entry);
    }
    if (entry.path.empty() && entry.name.empty()) Refuse(item, "a model needs a path or a name");
    return entry;
  }

  void ReadModelField(const Field& field, ModelEntry& entry) const {
    const std::string key = Canonical(field.key);
    if (key == "path") {
      entry.path = Resolve(TextOf(field.value, field, "a file or a folder"));
    } else if (key == "name") {
      entry.name = TextOf(field.value, field, "a name");
    } else {
      ReadSetting(Find(ModelSettingTable(), "", field, {"path", "name"}), field, entry.settings);
    }
  }

  // Spells each value as its flag would take it.
  template <class Target>
  void ReadSetting(const Setting<Target>& setting, const Field& field,
                   Assignments<Target>& out) const {
    const auto assign = [&](const YAML::Node& where, const std::string& text) {
      const absl::Status status = Assign(setting, WithPathResolved(setting.kind, text), out);
      if (!status.ok()) Refuse(where, absl::StrCat(setting.key, ": ", status.message()));
    };
    for (const YAML::Node& item :
         setting.repeatable() ? ItemsOf(field.value) : std::vector{field.value}) {
      if (!item.IsMap() || !setting.repeatable()) {
        assign(item, TextOf(item, field, setting.value_name));
        continue;
      }
      for (const Field& named : FieldsOf(item, setting.key)) {
        if (setting.kind == SettingKind::kDotted) {
          for (const std::string& text : DottedTexts(named)) assign(named.key_node, text);
          continue;
        }
        std::vector<std::string> values;
        for (const YAML::Node& value : ItemsOf(named.value)) {
          values.push_back(TextOf(
              value, named,
              "a value or a flat list, as in " + FlagFor(setting.key) + " " + setting.value_name));
        }
        assign(named.key_node, absl::StrCat(named.key, "=", absl::StrJoin(values, ",")));
      }
    }
  }

  std::string WithPathResolved(SettingKind kind, const std::string& text) const {
    if (kind == SettingKind::kPath) return Resolve(text);
    const size_t value = text.find('=') + 1;
    if (kind != SettingKind::kNamedOrFile || value == 0 || !NamesFile(text)) return text;
    return text.substr(0, value) + Resolve(text.substr(value));
  }

  std::string Resolve(const std::string& path) const {
    if (path.empty()) return path;
    return std::filesystem::path(path_).parent_path() / path;
  }

  std::string path_;
};

}  // namespace

absl::StatusOr<Config> ReadConfigFile(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadTextFile(path);
  if (!text.ok()) return text.status();
  const Reader reader(path);
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(*text);
    const auto filled = [](const YAML::Node& document) { return !document.IsNull(); };
    const auto first = std::ranges::find_if(documents, filled);
    if (first == documents.end()) return Config{};
    if (const auto second = std::find_if(first + 1, documents.end(), filled);
        second != documents.end()) {
      Refuse(*second, "expected one YAML document, but a second starts here");
    }
    return reader.Read(*first);
  } catch (const YAML::ParserException& error) {
    return absl::InvalidArgumentError(absl::StrCat(reader.Origin(error.mark), "not valid YAML (",
                                                   error.msg, ")", InvisibleCause(*text)));
  } catch (const YAML::Exception& error) {
    return absl::InvalidArgumentError(reader.Origin(error.mark) + error.msg);
  }
}

absl::StatusOr<Config> ReadConfig(const std::string& path, const Config& flags) {
  absl::StatusOr<Config> config = path.empty() ? Config{} : ReadConfigFile(path);
  if (!config.ok()) return config;
  Override(flags.server, config->server);
  config->models.insert(config->models.end(), flags.models.begin(), flags.models.end());
  return config;
}

}  // namespace runnel

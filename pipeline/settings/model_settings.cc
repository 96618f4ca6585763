#include "pipeline/settings/model_settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "pipeline/settings/values.h"

namespace runnel {
namespace {

constexpr int64_t kLargestCount = int64_t{1} << 30;

struct Named {
  std::string name;
  std::string value;
};

// Cuts at the last '=', since a tensor's name may hold one; before a path, which is likelier to, at
// the first. Both parts are empty if either is.
Named SplitNamed(const std::string& text) {
  const size_t equals = NamesFile(text) ? text.find('=') : text.rfind('=');
  if (equals == std::string::npos || equals == 0 || equals + 1 == text.size()) return {};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

// "1, 576" or, as `inspect` prints it, "[1,576]".
std::vector<std::string> SplitList(std::string text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  std::vector<std::string> items = absl::StrSplit(text, ',');
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

// One number or a list of them, as the engine takes it. Nothing if it is neither.
std::optional<std::string> Numbers(const std::string& text) {
  std::vector<std::string> numbers = SplitList(text);
  for (std::string& number : numbers) {
    if (absl::EqualsIgnoreCase(number, "true")) number = "1";
    if (absl::EqualsIgnoreCase(number, "false")) number = "0";
    // YAML's own spelling.
    if (absl::EndsWithIgnoreCase(number, ".inf")) number.erase(number.size() - 4, 1);
    if (double unused = 0; !absl::SimpleAtod(number, &unused)) return std::nullopt;
  }
  return absl::StrJoin(numbers, ",");
}

absl::Status SetPinned(const std::string& text, ModelSettings& settings) {
  const auto [name, value] = SplitNamed(text);
  const std::optional<std::string> numbers = Numbers(value);
  if (!numbers)
    return Expected("NAME=VALUE with one number or a list of them, such as sr=16000", text);
  settings.model.pinned[name] = *numbers;
  return absl::OkStatus();
}

absl::Status SetInitial(const std::string& text, ModelSettings& settings) {
  ModelOptions& options = settings.model;
  const auto [name, value] = SplitNamed(text);
  if (absl::EqualsIgnoreCase(text, "file")) {
    options.hidden_start = HiddenStart::kFile;
  } else if (absl::EqualsIgnoreCase(text, "zero")) {
    options.hidden_start = HiddenStart::kZero;
  } else if (const auto start = NamesFile(value) ? value : Numbers(value)) {
    options.initial[name] = *start;
  } else {
    return Expected("NAME=VALUE, NAME=FILE.npy, file or zero", text);
  }
  return absl::OkStatus();
}

absl::Status SetShape(const std::string& text, ModelSettings& settings) {
  const auto [name, value] = SplitNamed(text);
  Shape shape;
  for (const std::string& item : SplitList(value)) {
    int64_t size = kAnySize;
    const bool free = absl::EqualsIgnoreCase(item, "any") || item == "-1";
    if (!free && !ParseCount(item, INT64_MAX, size).ok()) {
      return Expected("NAME=SIZES with each size above 0 or 'any', such as input=1,576", text);
    }
    shape.push_back(size);
  }
  settings.model.shapes[name] = shape;
  return absl::OkStatus();
}

absl::Status SetCarried(const std::string& text, ModelSettings& settings) {
  ModelOptions& options = settings.model;
  if (const auto [output, input] = SplitNamed(text); !output.empty()) {
    options.state_pairs.push_back({output, input});
  } else if (absl::EqualsIgnoreCase(text, "carry")) {
    options.state_mode = StateMode::kCarry;
  } else if (absl::EqualsIgnoreCase(text, "none")) {
    options.state_mode = StateMode::kNone;
  } else if (absl::EqualsIgnoreCase(text, "only")) {
    options.state_mode = StateMode::kOnly;
  } else if (absl::EqualsIgnoreCase(text, "in-order") || absl::EqualsIgnoreCase(text, "in_order")) {
    options.pairs_in_order = true;
  } else {
    return Expected("OUTPUT=INPUT, carry, only, none or in-order", text);
  }
  return absl::OkStatus();
}

absl::Status AddOutput(const std::string& text, ModelSettings& settings) {
  if (text.empty()) return Expected("an output's name", text);
  std::vector<std::string>& outputs = settings.model.outputs;
  if (std::ranges::find(outputs, text) == outputs.end()) outputs.push_back(text);
  return absl::OkStatus();
}

absl::Status SetFrame(const std::string& text, ModelSettings& settings) {
  const auto [name, value] = SplitNamed(text);
  const std::vector<std::string> sizes = absl::StrSplit(value, ':');
  Frame frame;
  if (sizes.size() != 2 || !ParseCount(sizes[0], kLargestCount, frame.window).ok() ||
      !ParseCount(sizes[1], frame.window, frame.hop).ok()) {
    return Expected("NAME=WINDOW:HOP with a hop from 1 to the window, such as input=576:512", text);
  }
  settings.frames[name] = frame;
  return absl::OkStatus();
}

absl::Status SetOverlapAdd(const std::string& text, ModelSettings& settings) {
  const auto [name, value] = SplitNamed(text);
  int64_t hop = 0;
  if (!ParseCount(value, kLargestCount, hop).ok()) {
    return Expected("NAME=HOP with a hop above 0, such as audio=128", text);
  }
  settings.overlap_add[name] = hop;
  return absl::OkStatus();
}

absl::Status SetSampleRate(const std::string& text, ModelSettings& settings) {
  return ParseCount(text, kLargestCount, settings.sample_rate);
}

absl::Status SetUnscaled(const std::string& text, ModelSettings& settings) {
  return absl::SimpleAtob(text, &settings.unscaled) ? absl::OkStatus()
                                                    : Expected("true or false", text);
}

absl::Status SetRecipe(const std::string& text, ModelSettings& settings) {
  settings.recipe = text;
  return text.empty() ? Expected("a recipe's name, as `runnel recipe` lists them", text)
                      : absl::OkStatus();
}

absl::Status SetStage(const std::string& text, ModelSettings& settings) {
  const auto [key, value] =
      std::pair<std::string, std::string>(absl::StrSplit(text, absl::MaxSplits('=', 1)));
  const size_t dot = key.find('.');
  if (dot == std::string::npos || dot == 0 || key.ends_with('.') || value.empty()) {
    return Expected("STAGE.KEY=VALUE, such as speech.threshold=0.6", text);
  }
  settings.stage_settings[key] = value;
  return absl::OkStatus();
}

absl::Status SetPrecision(const std::string& text, ModelSettings& settings) {
  return ParseChoice(text, {"f32", "bf16", "int8"}, settings.model.precision);
}

absl::Status SetOnUpdate(const std::string& text, ModelSettings& settings) {
  OnUpdate update = OnUpdate::kRestart;
  absl::Status status = ParseChoice(text, {kOnUpdateNames.begin(), kOnUpdateNames.end()}, update);
  if (status.ok()) settings.on_update = update;
  return status;
}

}  // namespace

bool NamesFile(const std::string& value) { return absl::EndsWithIgnoreCase(value, ".npy"); }

const std::vector<Setting<ModelSettings>>& ModelSettingTable() {
  using enum SettingKind;
  static const std::vector<Setting<ModelSettings>> kTable = {
      {"recipe", "NAME", "Serve the file or folder inside this built-in pipeline", SetRecipe},
      {"stage", "STAGE.KEY=VALUE", "Override a setting of a recipe or a pipeline", SetStage,
       kDotted},
      {"set", "NAME=VALUE", "Pin an input, so that clients do not send it", SetPinned, kNamed},
      {"shape", "NAME=1,576", "Fix the shape of an input's chunks; 'any' leaves an axis free",
       SetShape, kNamed},
      {"state", "OUTPUT=INPUT",
       "Name a state pair, or pair them 'in-order'; 'carry' hidden state, 'only' pairs, or 'none'",
       SetCarried, kList},
      {"initial", "NAME=VALUE",
       "Start state at a number or a FILE.npy; or hidden state at the 'file' value or 'zero'",
       SetInitial, kNamedOrFile},
      {"output", "NAME", "Return only these outputs (default: all but state)", AddOutput, kList},
      {"frame", "NAME=WINDOW:HOP", "Take samples in pieces of any length, and cut windows",
       SetFrame, kNamed},
      {"overlap_add", "NAME=HOP", "Sum an output's overlapping blocks", SetOverlapAdd, kNamed},
      {"sample_rate", "HERTZ",
       "The rate of the model's audio, unless a pinned sr or the file gives it", SetSampleRate},
      {"unscaled", "true or false", "The model takes audio in int16's range, not in [-1, 1)",
       SetUnscaled, kSwitch},
      {"precision", "f32|bf16|int8", "Arithmetic of the large products (default: f32)",
       SetPrecision},
      {"on_update", "restart|keep|fail",
       "What other weights do to state (default: restart a live stream, fail a stored key)",
       SetOnUpdate},
  };
  return kTable;
}

std::optional<std::string> TensorNamedBy(const Assignment<ModelSettings>& assignment) {
  if (assignment.setting->key == "output") return assignment.value;
  if (assignment.setting->kind == SettingKind::kDotted) return std::nullopt;
  std::string name = SplitNamed(assignment.value).name;
  if (name.empty()) return std::nullopt;
  return name;
}

}  // namespace runnel

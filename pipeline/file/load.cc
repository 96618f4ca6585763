#include "pipeline/file/load.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "engine/error.h"
#include "engine/wording.h"
#include "pipeline/audio/sample_rate.h"
#include "pipeline/file/stage_entry.h"
#include "pipeline/inputs.h"
#include "pipeline/recipes.h"
#include "pipeline/settings/text_file.h"

namespace runnel {
namespace {

constexpr size_t kMostStages = 256;

struct StageKind {
  const char* name;
  Wire (*read)(StageEntry&);
  // The key that a lone value stands for.
  const char* lone_key = nullptr;
};

constexpr std::array<StageKind, 18> kStageKinds = {{
    {"frame", ReadFrame, "window"},
    {"overlap_add", ReadOverlapAdd},
    {"split", ReadSplit},
    {"transpose", ReadTranspose},
    {"stft", ReadStft},
    {"istft", ReadIstft, "of"},
    {"ifft", ReadIfft, "of"},
    {"magnitude", ReadMagnitude},
    {"mask", ReadMask, "on"},
    {"mel", ReadMel, "bins"},
    {"fbank", ReadFbank, "bins"},
    {"log", ReadLog},
    {"scale", ReadScale, "by"},
    {"normalize", ReadNormalize},
    {"model", ReadModel, "path"},
    {"transducer", ReadTransducer},
    {"segments", ReadSegments, "threshold"},
    {"threshold", ReadThreshold, "level"},
}};

// A stage's messages about its model speak of that stage's keys.
std::string AsStageKeys(const SettingName& setting, std::span<const std::string> parts) {
  const std::string value = FillIn(setting.value, parts);
  if (*setting.key == '\0') return value.empty() ? "key" : value;
  return absl::StrCat("'", setting.key, value.empty() ? "" : ": ", value, "'");
}

// The user's own values for the keys of stages.
class Overrides {
 public:
  explicit Overrides(const ModelSettings& settings) {
    for (const auto& [key, value] : settings.stage_settings) {
      const size_t dot = key.rfind('.');
      const Field field = ParseYaml(value, Mention(setting::kStage, key, value), false);
      by_stage_.emplace(key.substr(0, dot), field.As(key.substr(dot + 1)));
    }
  }

  std::vector<Field> Take(const std::string& stage) {
    std::vector<Field> fields;
    while (const auto found = by_stage_.extract(stage)) fields.push_back(found.mapped());
    stages_.push_back(stage);
    return fields;
  }

  void RefuseUnused() const {
    if (by_stage_.empty()) return;
    by_stage_.begin()->second.As("").Refuse("no stage is named ", Quoted(by_stage_.begin()->first),
                                            "; expected one of ", absl::StrJoin(stages_, ", "));
  }

 private:
  std::multimap<std::string, Field> by_stage_;
  std::vector<std::string> stages_;
};

// Those that are about one model's tensors have no meaning for a chain of them.
void RefuseModelSettings(const std::string& path, const ModelSettings& settings) {
  const ModelOptions& options = settings.model;
  const std::array<std::pair<bool, const SettingName*>, 6> given = {{
      {!options.pinned.empty(), &setting::kPinned},
      {!options.shapes.empty(), &setting::kShape},
      {!options.state_pairs.empty() || options.pairs_in_order ||
           options.state_mode != StateMode::kFind,
       &setting::kStatePair},
      {!options.initial.empty() || options.hidden_start != HiddenStart::kFind, &setting::kInitial},
      {!settings.frames.empty(), &setting::kFrame},
      {!settings.overlap_add.empty(), &setting::kOverlapAdd},
  }};
  for (const auto& [is_given, name] : given) {
    if (!is_given) continue;
    Refuse(path, ": ", Mention(*name), " is not for a pipeline. Change a stage with ",
           Mention(setting::kStage, absl::StrCat("STAGE.", name->key), "VALUE"));
  }
}

const StageKind& KindOf(Section& outer) {
  const StageKind* found = nullptr;
  for (const StageKind& kind : kStageKinds) {
    const std::optional<Field> field = outer.Find(kind.name);
    if (field && found != nullptr) field->Refuse("the stage is already one of ", found->name);
    if (field) found = &kind;
  }
  outer.RefuseUnread();
  if (found == nullptr) outer.whole().Refuse("a stage needs a kind, such as stft or model");
  return *found;
}

std::string DetailOf(const Assembly& assembly, const Wire& out) {
  const SignalSpec& signal = assembly.assembler.spec(out);
  if (signal.content == Content::kEvents) return "events";
  if (signal.content == Content::kAudio) return "audio";
  return absl::StrCat(std::string(TypeName(signal.type)), " ", ShapeText(signal.shape),
                      " for every ", signal.period, " samples");
}

Wire ReadStage(const Field& field, const Wire& before, Overrides& overrides, Assembly& assembly) {
  Section outer(field);
  const Field name = outer.Need("name");
  if (assembly.named.contains(name.Text())) name.Refuse(Quoted(name.Text()), " is taken");
  const std::vector<Field> overridden = overrides.Take(name.Text());
  const auto is_outer = [](const Field& given) {
    return given.key() == "from" || given.key() == "gate";
  };
  for (const Field& given : overridden) {
    if (is_outer(given)) outer.Override(given);
  }
  const std::optional<Field> from = outer.Find("from");
  const std::optional<Field> gate = outer.Find("gate");
  const StageKind& kind = KindOf(outer);
  StageEntry entry{.assembly = assembly,
                   .keys = Section(outer.Need(kind.name), kind.lone_key),
                   .from = from,
                   .gate = gate,
                   .before = before};
  for (const Field& given : overridden) {
    if (!is_outer(given)) entry.keys.Override(given);
  }
  assembly.assembler.Describe(name.Text(), kind.name);
  absl::StrAppend(&assembly.identity, "\n", name.Text(), " ", kind.name);
  try {
    const WordingScope wording(AsStageKeys);
    Wire out = kind.read(entry);
    entry.keys.RefuseUnread();
    if (entry.gate) entry.gate->Refuse("only a model or a transducer can have a gate");
    entry.Name("", out);
    assembly.identity += entry.keys.settings();
    assembly.assembler.graph().described.back().detail =
        DetailOf(assembly, out) + (gate ? ", gated" : "");
    return out;
  } catch (const PlacedError&) {
    throw;
  } catch (const LimitError&) {
    throw;
  } catch (const ModelError& error) {
    field.As(absl::StrCat("stage ", Quoted(name.Text()))).Refuse(error.what());
  }
}

// An output is a name, or {ITS_NAME: STAGE}.
void ReadOutputs(const Field& field, Assembly& assembly) {
  std::vector<std::pair<std::string, Wire>> outputs;
  for (const Field& item : field.Items()) {
    for (const Field& each : item.IsMap() ? item.Members() : std::vector{item.As(item.Text())}) {
      if (std::ranges::count(outputs, each.key(), &std::pair<std::string, Wire>::first) > 0) {
        each.Refuse("it is an output twice");
      }
      outputs.emplace_back(each.key(), assembly.Find(each.As("outputs")));
    }
  }
  if (outputs.empty()) field.Refuse("expected at least one");
  if (const std::vector<std::string>& chosen = assembly.settings.model.outputs; !chosen.empty()) {
    for (const auto& [name, wire] : std::exchange(outputs, {})) {
      assembly.named.insert_or_assign(name, wire);
    }
    for (const std::string& name : chosen) {
      const Field given(YAML::Node(name), "", Mention(setting::kOutput, name), false);
      outputs.emplace_back(name, assembly.Find(given));
    }
  }
  StageGraph& graph = assembly.assembler.graph();
  for (const auto& [name, wire] : outputs) {
    const SignalSpec& signal = graph.signals[wire.id];
    Shape shape = signal.shape;
    shape.insert(shape.begin(), kAnySize);
    if (signal.content == Content::kAudio && std::ranges::count(graph.outputs, wire.id) > 0) {
      field.Refuse(Quoted(signal.name), " is an output twice");
    }
    graph.outputs.push_back(wire.id);
    graph.info.outputs.push_back({.name = name, .type = signal.type, .shape = std::move(shape)});
  }
}

std::string FingerprintOf(const std::string& text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return absl::StrFormat("%s%016x%016x", std::string(kPipelineMark), hash.high64, hash.low64);
}

void Assemble(const Field& document, const std::filesystem::path& folder,
              const ModelSettings& settings, ServedModel& served) {
  Section top(document);
  for (const char* key : {"input", "stages", "outputs"}) top.Find(key);
  top.RefuseUnread();
  Overrides overrides(settings);
  Section input(top.Need("input"));
  for (const Field& given : overrides.Take("input")) input.Override(given);
  const std::string name = input.Find("name") ? input.Need("name").Text() : "audio";
  const int64_t rate = input.Count("sample_rate", settings.sample_rate, 1, 768'000);
  const int64_t channels = input.Count("channels", 1, 1, 4096);
  served.unscaled = input.Choice("unscaled", settings.unscaled ? 1 : 0, {"false", "true"}) == 1;
  input.RefuseUnread();
  if (settings.sample_rate != 0 && settings.sample_rate != rate) {
    input.whole().Refuse("its rate is ", rate, ", and ", Mention(setting::kSampleRate), " is ",
                         settings.sample_rate, ". Leave that out: other rates are converted");
  }

  Assembly assembly{.assembler = Assembler(name, channels),
                    .settings = settings,
                    .folder = folder,
                    .sample_rate = rate,
                    .identity = name + input.settings()};
  Wire last = assembly.named[name] = assembly.assembler.input();
  const std::vector<Field> stages = top.Need("stages").Items();
  if (stages.empty() || stages.size() > kMostStages) {
    top.Need("stages").Refuse("there are ", stages.size(), "; expected 1 to ", kMostStages);
  }
  for (const Field& stage : stages) last = ReadStage(stage, last, overrides, assembly);
  overrides.RefuseUnused();
  ReadOutputs(top.Need("outputs"), assembly);

  StageGraph& graph = assembly.assembler.graph();
  for (const SignalSpec& signal : graph.signals) {
    graph.bytes_for_sample += signal.item_bytes() / signal.period;
  }
  Shape shape = graph.signals.front().shape;
  shape.insert(shape.begin(), 1);
  graph.info.inputs = {{.name = name, .shape = shape}};
  graph.info.fingerprint = served.fingerprint = FingerprintOf(assembly.identity);
  graph.info.weights_fingerprint = FingerprintOf(assembly.weights);
  graph.info.state_summary =
      absl::StrCat("A pipeline of ", stages.size(), stages.size() == 1 ? " stage" : " stages",
                   ": a stream carries its models' state, and what waits between stages.");
  served.sample_rate = rate;
  served.framed_inputs = {
      {.frame = {.window = 1, .hop = 1}, .shape = std::move(shape), .channels = channels}};
  served.stages = std::make_shared<const StageGraph>(std::move(graph));
}

}  // namespace

absl::Status LoadPipeline(const std::string& path, const ModelSettings& settings,
                          ServedModel& served) try {
  RefuseModelSettings(path, settings);
  const bool is_recipe = !settings.recipe.empty();
  if (is_recipe && IsPipelineFile(path)) {
    Refuse(path, " is a pipeline already; leave ", Mention(setting::kRecipe), " out");
  }
  const absl::StatusOr<std::string> text =
      is_recipe ? RecipeText(settings.recipe, path, /*in_place=*/true) : ReadTextFile(path);
  if (!text.ok()) return text.status();
  const std::string source = is_recipe ? absl::StrCat(path, ": recipe ", settings.recipe) : path;
  std::filesystem::path folder = path;
  if (std::error_code error; !is_directory(folder, error)) folder = folder.parent_path();
  Assemble(ParseYaml(*text, source, /*numbered=*/!is_recipe), folder, settings, served);
  return absl::OkStatus();
} catch (const LimitError& error) {
  return absl::ResourceExhaustedError(error.what());
} catch (const ModelError& error) {
  return absl::InvalidArgumentError(error.what());
}

}  // namespace runnel

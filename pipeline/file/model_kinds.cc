// The kinds of stage that run a user's models.
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/datum.h"
#include "engine/error.h"
#include "pipeline/file/stage_entry.h"
#include "pipeline/framing.h"
#include "pipeline/inputs.h"
#include "pipeline/settings/model_settings.h"
#include "pipeline/settings/text_file.h"
#include "pipeline/stages/search.h"

namespace runnel {
namespace {

std::string JoinedItems(const Field& field) {
  return absl::StrJoin(field.Items(), ",",
                       [](std::string* out, const Field& item) { *out += item.Text(); });
}

// Under the keys that a configuration file has for them.
ModelOptions ReadOptions(StageEntry& entry, const std::vector<std::string>& keys) {
  ModelSettings settings;
  settings.model.precision = entry.assembly.settings.model.precision;
  for (const Setting<ModelSettings>& setting : ModelSettingTable()) {
    if (std::ranges::count(keys, setting.key) == 0) continue;
    const std::optional<Field> field = entry.keys.Find(setting.key);
    const auto apply = [&](const Field& where, const std::string& text) {
      const absl::Status status = setting.apply(text, settings);
      if (!status.ok()) where.As(setting.key).Refuse(status.message());
    };
    for (const Field& item : field ? field->Items() : std::vector<Field>()) {
      if (!item.IsMap()) apply(item, item.Text());
      for (const Field& named : item.IsMap() ? item.Members() : std::vector<Field>()) {
        apply(named, absl::StrCat(named.key(), "=", JoinedItems(named)));
      }
    }
  }
  for (auto& [name, start] : settings.model.initial) {
    if (!NamesFile(start)) continue;
    start = entry.assembly.folder / start;
    entry.assembler().graph().info.external_files.push_back(std::filesystem::absolute(start));
  }
  return settings.model;
}

std::vector<TensorSpec> UsedInputs(const Model& model) {
  std::vector<TensorSpec> inputs = model.info().inputs;
  std::erase_if(inputs, [](const TensorSpec& input) { return input.unused; });
  return inputs;
}

// `from` is a name, a list in the model's order, or a map by the model's names.
std::vector<Wire> WiresFor(StageEntry& entry, const std::vector<TensorSpec>& inputs) {
  std::vector<std::optional<Wire>> given;
  if (!entry.from) {
    given.emplace_back(entry.before);
  } else if (entry.from->IsMap()) {
    given.resize(inputs.size());
    for (const Field& member : entry.from->Members()) {
      const std::optional<size_t> input = FindTensor(inputs, member.key());
      if (!input) member.Refuse("no such input; the model's are ", TensorNames(inputs));
      given[*input] = entry.assembly.Find(member);
    }
  } else {
    for (const Field& name : entry.from->Items()) given.emplace_back(entry.assembly.Find(name));
  }
  std::vector<Wire> wires;
  for (const std::optional<Wire>& wire : given) {
    if (wire) wires.push_back(*wire);
  }
  if (wires.size() != inputs.size() || wires.empty()) {
    Refuse("the model takes ", TensorNames(inputs), ", and the stage reads ", wires.size(),
           ". Name a stage for each under 'from', as in {INPUT: STAGE}, or pin one under 'set'");
  }
  for (const Wire& wire : wires)
    absl::StrAppend(&entry.assembly.identity, " from ", entry.spec(wire).name);
  return wires;
}

// The items that the model takes at once. Zero if it leaves that free.
int64_t WindowOf(const TensorSpec& input, const SignalSpec& signal) {
  Shape shape = input.shape;
  std::ranges::replace(shape, kAnySize, int64_t{1});
  const int64_t window = ElementCount(shape) / signal.width();
  return window <= 1 && shape != input.shape ? 0 : std::max<int64_t>(window, 1);
}

Wire CutWindows(StageEntry& entry, const TensorSpec& input, const Wire& wire) {
  entry.assembler().NeedFloats(wire);
  const int64_t fixed = WindowOf(input, entry.spec(wire));
  int64_t hop = fixed;
  if (entry.keys.Need("hop").IsNumber() || fixed == 0) {
    hop = entry.keys.Count("hop", 0, 1, fixed == 0 ? kLongestWindowInFile : fixed);
  } else {
    entry.keys.Choice("hop", 0, {"window"});
  }
  return entry.assembler().Window(wire, ReadEdges(entry.keys, fixed == 0 ? hop : fixed, hop));
}

void RefuseStepsSeenTwice(const Model& model, const TensorSpec& input, const Wire& wire) {
  const std::optional<Windowing>& cut = wire.windowing;
  if (!input.time_axis || !CarriesHistory(model.info()) || !cut || cut->hop == cut->window) return;
  // Along an axis of just that size, the window is one step's features.
  if (std::ranges::count(input.shape, cut->window) > 0) return;
  Refuse(
      "the carried state would see overlapping steps twice. Make the hop equal to the window, or "
      "add 'state: none' to run each window alone");
}

int64_t SizeInMetadata(StageEntry& entry, const char* key, const Model& model, const char* name) {
  int64_t size = 0;
  const auto found = model.info().metadata.find(name);
  if (found == model.info().metadata.end() || !absl::SimpleAtoi(found->second, &size) || size < 1) {
    if (!entry.keys.Find(key)) {
      Refuse("the metadata has no ", Quoted(name),
             ", which sherpa-onnx's streaming exports have. "
             "Give it under ",
             Quoted(key));
    }
  }
  return entry.keys.Count(key, std::min(size, kLongestWindowInFile), 1, kLongestWindowInFile);
}

void NeedSignature(const char* role, const Model& model, const std::vector<DataType>& inputs) {
  const ModelInfo& info = model.info();
  if (std::ranges::equal(info.inputs, inputs, {}, &TensorSpec::type) && !info.outputs.empty() &&
      info.outputs.size() == 1 && info.outputs.front().type == DataType::kFloat32) {
    return;
  }
  Refuse("the ", role, " takes ", TensorNames(info.inputs), " and gives ",
         TensorNames(info.outputs), "; expected ", inputs.size(), " of ",
         std::string(TypeName(inputs.front())), ", beside any state, and one output");
}

Vocabulary ReadVocabulary(StageEntry& entry, int64_t size) {
  const Field field = entry.keys.Need("tokens");
  const std::string path = entry.File(field);
  const absl::StatusOr<std::string> text = ReadTextFile(path);
  if (!text.ok()) field.Refuse(text.status().message());
  try {
    Vocabulary vocabulary(*text, size);
    for (int64_t id = 0; id < size; ++id) entry.assembly.identity += " " + vocabulary.token(id);
    return vocabulary;
  } catch (const ModelError& error) {
    field.Refuse(path, ": ", error.what());
  }
}

}  // namespace

Wire ReadModel(StageEntry& entry) {
  Assembler& assembler = entry.assembler();
  const auto model = entry.LoadModel(
      entry.keys.Need("path"),
      ReadOptions(entry, {"set", "shape", "state", "initial", "output", "precision"}));
  const std::vector<TensorSpec> inputs = UsedInputs(*model);
  std::vector<Wire> wires = WiresFor(entry, inputs);
  if (entry.keys.Find("hop")) {
    if (wires.size() > 1) Refuse("'hop' is for one input; cut several with stages of frame");
    wires[0] = CutWindows(entry, inputs[0], wires[0]);
  }
  for (size_t i = 0; i < wires.size(); ++i) {
    RefuseStepsSeenTwice(*model, inputs[i], wires[i]);
  }
  wires = assembler.Align(wires);
  const std::vector<Wire> outputs = assembler.Run(model, wires, entry.GateFor(wires.front()));
  if (outputs.empty()) Refuse("the model gives nothing but state");
  for (size_t i = outputs.size(); i-- > 0;) {
    entry.Name("." + model->info().outputs[i].name, outputs[i]);
  }
  return outputs.front();
}

Wire ReadTransducer(StageEntry& entry) {
  Assembler& assembler = entry.assembler();
  const Wire features = entry.Input();
  ModelOptions options = ReadOptions(entry, {"precision"});
  // Its convolutions look across a window, and its exporter has made all that goes on state.
  options.state_mode = StateMode::kOnly;
  const auto encoder = entry.LoadModel(entry.keys.Need("encoder"), options);
  options.state_mode = StateMode::kNone;
  const auto decoder = entry.LoadModel(entry.keys.Need("decoder"), options);
  const auto joiner = entry.LoadModel(entry.keys.Need("joiner"), options);
  NeedSignature("encoder", *encoder, {DataType::kFloat32});
  NeedSignature("decoder", *decoder, {DataType::kInt64});
  NeedSignature("joiner", *joiner, {DataType::kFloat32, DataType::kFloat32});

  const int64_t window = SizeInMetadata(entry, "window", *encoder, "T");
  const int64_t hop = SizeInMetadata(entry, "hop", *encoder, "decode_chunk_len");
  const int64_t context = SizeInMetadata(entry, "context", *decoder, "context_size");
  if (hop > window) Refuse("the hop is ", hop, "; expected at most the window's ", window);
  // A token comes some time after its sound. At the close, the filter bank of silence follows.
  const Wire windows = assembler.Window(
      features, {.window = window,
                 .hop = hop,
                 .tail = std::llround(entry.Samples("tail", 0.3)) / features.clock->period,
                 .fill = std::log(std::numeric_limits<float>::epsilon())});
  const std::optional<Wire> gate = entry.GateFor(windows);
  const Wire encoded = assembler.Run(encoder, {windows}, gate).front();
  const Shape encoded_shape = entry.spec(encoded).shape;
  const int64_t width = encoded_shape.empty() ? 1 : encoded_shape.back();
  const auto decoding = assembler.Compile(*decoder, {{context}});
  const Shape decoded = decoding->output_shapes().front();
  const auto joining = assembler.Compile(*joiner, {{width}, decoded});

  auto stage = std::make_shared<SearchStage>(
      ReadVocabulary(entry, ElementCount(joining->output_shapes().front())));
  stage->encoded = encoded.id;
  stage->frames = ElementCount(encoded_shape) / width;
  stage->frame_width = width;
  if (gate) stage->gate = gate->id;
  stage->decoder = decoding;
  stage->joiner = joining;
  stage->sample_rate = static_cast<double>(entry.assembly.sample_rate);
  stage->period = static_cast<double>(windows.clock->period) / static_cast<double>(stage->frames);
  stage->silence = entry.Samples("silence", 1.2);
  stage->most_length = entry.Samples("max_length", 20);
  // Before the first blank stands -1, which these decoders embed as zeros.
  std::vector<float> first_tokens(context, -1);
  first_tokens.back() = 0;
  stage->numbers_block =
      assembler.NewState("search", DataType::kFloat64, AsState(SearchStage::Numbers()));
  stage->context_block = assembler.NewState("context", DataType::kInt64,
                                            FloatsToWords(first_tokens, DataType::kInt64));
  stage->decoded_block =
      assembler.NewState("decoded", DataType::kFloat32, StreamState(ElementCount(decoded)));
  stage->utterance_block =
      assembler.NewState("utterance", DataType::kFloat32, StreamState(SearchStage::kMostTokens));
  // They mean nothing to other weights.
  for (size_t block = stage->numbers_block; block <= stage->utterance_block; ++block) {
    assembler.graph().blocks[block].restarts = true;
  }
  Wire utterances = assembler.NewEvents();
  const Wire tokens = assembler.NewEvents();
  entry.Name(".tokens", tokens);
  entry.Name(".utterances", utterances);
  stage->tokens = tokens.id;
  stage->utterances = utterances.id;
  assembler.Add(stage);
  return utterances;
}

}  // namespace runnel

#include "config/triton_model.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>

#include "engine/datum.h"
#include "pipeline/inputs.h"
#include "pipeline/settings/text_file.h"
#include "triton_config.pb.h"

namespace runnel {
namespace {

namespace pbtxt = triton_config;
using Folder = std::filesystem::path;
using Sizes = google::protobuf::RepeatedField<int64_t>;

class FirstParseError final : public google::protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#else
  void AddError(int line, int /*column*/, const std::string& message) override {
#endif
    if (text.empty()) text = absl::StrCat("line ", line + 1, ": ", message);
  }

  std::string text;
};

template <class... Parts>
absl::Status Unhonoured(const Parts&... what) {
  return absl::UnimplementedError(absl::StrCat(what..., " is not supported"));
}

absl::Status RefuseUnhonoured(const pbtxt::Config& config) {
  for (const auto& [is_set, name] :
       {std::pair{!config.batch_input().empty(), "batch_input"},
        {!config.batch_output().empty(), "batch_output"},
        {!config.model_operations().op_library_filename().empty(), "model_operations"},
        {config.model_transaction_policy().decoupled(), "model_transaction_policy.decoupled"},
        {!config.model_repository_agents().agents().empty(), "model_repository_agents"},
        {config.sequence_batching().iterative_sequence(), "iterative_sequence"}}) {
    if (is_set) return Unhonoured(name);
  }
  for (const auto* tensors : {&config.input(), &config.output()}) {
    for (const pbtxt::Tensor& tensor : *tensors) {
      const char* name = tensor.data_type() == pbtxt::TYPE_STRING ? "TYPE_STRING"
                         : tensor.is_shape_tensor()               ? "is_shape_tensor"
                         : tensor.allow_ragged_batch()            ? "allow_ragged_batch"
                                                                  : nullptr;
      if (name != nullptr) return Unhonoured(name, ", on ", Quoted(tensor.name()), ",");
    }
  }
  return absl::OkStatus();
}

// Triton leaves the batch axis out. A sequence is one row of it.
Shape WithBatch(const pbtxt::Config& config, const Sizes& sizes) {
  Shape shape;
  if (config.max_batch_size() > 0) shape.push_back(config.has_sequence_batching() ? 1 : kAnySize);
  std::ranges::copy(sizes, std::back_inserter(shape));
  return shape;
}

// Returns its shape in the model.
absl::StatusOr<Shape> ReadTensor(const pbtxt::Config& config, const pbtxt::Tensor& tensor,
                                 TritonSettings& triton) {
  if (!tensor.has_reshape()) return WithBatch(config, tensor.dims());
  const Reshape reshape{WithBatch(config, tensor.dims()),
                        WithBatch(config, tensor.reshape().shape())};
  // The elements between each free axis and the next.
  const auto stretches = [](const Shape& shape) {
    std::vector<double> counts = {1};
    for (const int64_t size : shape) {
      if (size == kAnySize) counts.push_back(1);
      counts.back() *= size == kAnySize ? 1 : static_cast<double>(size);
    }
    return counts;
  };
  if (stretches(reshape.for_client) != stretches(reshape.for_model)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the reshape of ", Quoted(tensor.name()), " does not fit its dims"));
  }
  triton.reshapes[tensor.name()] = reshape;
  return reshape.for_model;
}

absl::Status ReadControl(const pbtxt::ControlInput& input, ModelSettings& settings) {
  for (const pbtxt::Control& control : input.control()) {
    const std::string about =
        absl::StrCat(pbtxt::Control::Kind_Name(control.kind()), ", on ", Quoted(input.name()), ",");
    if (control.kind() == pbtxt::Control::CONTROL_SEQUENCE_CORRID) return Unhonoured(about);
    std::vector<float> values(control.fp32_false_true().begin(), control.fp32_false_true().end());
    for (const int value : control.int32_false_true()) values.push_back(static_cast<float>(value));
    for (const bool value : control.bool_false_true()) values.push_back(value ? 1 : 0);
    if (values.size() != 2) {
      return absl::InvalidArgumentError(about + " must have one value for false and one for true");
    }
    if (control.kind() == pbtxt::Control::CONTROL_SEQUENCE_READY) {
      // A batch here has no empty slots.
      settings.model.pinned[input.name()] = absl::StrFormat("%.9g", values[1]);
    } else {
      settings.triton.controls.push_back({input.name(),
                                          control.kind() == pbtxt::Control::CONTROL_SEQUENCE_END,
                                          values[0], values[1]});
    }
  }
  return absl::OkStatus();
}

// The file's elements as ModelOptions::initial takes them.
absl::StatusOr<std::string> ReadInitialState(const Folder& path,
                                             const pbtxt::State::Initial& initial) {
  const auto type = static_cast<DataType>(initial.data_type());
  if (std::ranges::count(kDataTypes, type) == 0) {
    return Unhonoured("an initial_state of ", pbtxt::Type_Name(initial.data_type()));
  }
  const int64_t count = ElementCount(Shape(initial.dims().begin(), initial.dims().end()));
  std::error_code unreadable;
  const uintmax_t size = std::filesystem::file_size(path, unreadable);
  std::ifstream file(path, std::ios::binary);
  if (unreadable || !file) return absl::NotFoundError("cannot read data_file " + path.string());
  if (count < 0 || std::cmp_less(size / ByteSize(type), count)) {
    return absl::InvalidArgumentError(absl::StrCat("data_file ", path.string(), " has ", size,
                                                   " bytes, which are too few for its dims"));
  }
  std::string bytes(count * ByteSize(type), '\0');
  file.read(bytes.data(), std::ssize(bytes));
  std::vector<float> words(count * WordsPerElement(type));
  ToWords(type, bytes.data(), words);
  return absl::StrJoin(DoublesIn(words, type), ",", [](std::string* out, double value) {
    absl::StrAppendFormat(out, "%.17g", value);
  });
}

absl::Status ReadState(const Folder& folder, const pbtxt::Config& config, const pbtxt::State& state,
                       ModelOptions& options) {
  options.state_pairs.push_back({state.output_name(), state.input_name()});
  const Shape shape = WithBatch(config, state.dims());
  if (!state.dims().empty() && std::ranges::count(shape, kAnySize) == 0) {
    options.shapes[state.input_name()] = shape;
  }
  for (const pbtxt::State::Initial& initial : state.initial_state()) {
    const absl::StatusOr<std::string> values =
        initial.data_file().empty()
            ? std::string("0")
            : ReadInitialState(folder / "initial_state" / initial.data_file(), initial);
    if (!values.ok()) return values.status();
    if (*values != "0") options.initial[state.input_name()] = *values;
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelSettings> ReadSettings(const Folder& folder, const pbtxt::Config& config) {
  ModelSettings settings;
  absl::Status status = RefuseUnhonoured(config);
  for (const pbtxt::Tensor& input : config.input()) {
    const absl::StatusOr<Shape> shape = ReadTensor(config, input, settings.triton);
    status.Update(shape.status());
    if (shape.ok() && !shape->empty() && !input.dims().empty()) {
      settings.model.shapes[input.name()] = *shape;
    }
  }
  for (const pbtxt::Tensor& output : config.output()) {
    status.Update(ReadTensor(config, output, settings.triton).status());
    settings.model.outputs.push_back(output.name());
  }
  const pbtxt::SequenceBatching& sequences = config.sequence_batching();
  for (const auto& input : sequences.control_input()) status.Update(ReadControl(input, settings));
  for (const pbtxt::State& state : sequences.state()) {
    status.Update(ReadState(folder, config, state, settings.model));
  }
  // Where it names no state, clients send that and get it back.
  settings.model.state_mode = sequences.state().empty() ? StateMode::kNone : StateMode::kOnly;
  if (const uint64_t idle = sequences.max_sequence_idle_microseconds(); idle > 0) {
    constexpr std::chrono::microseconds kForEver = std::chrono::years(100);
    settings.triton.idle_time = std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::microseconds(std::min<uint64_t>(idle, kForEver.count())));
  }
  if (!status.ok()) return status;
  return settings;
}

// From the highest down.
absl::StatusOr<std::map<int64_t, Folder, std::greater<>>> ServedVersions(
    const Folder& folder, const pbtxt::VersionPolicy& policy) {
  std::map<int64_t, Folder, std::greater<>> versions;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const bool has_leading_zero = name.size() > 1 && name.front() == '0';
    if (int64_t version = 0;
        entry.is_directory() && !has_leading_zero && ReadVersion(name, version)) {
      versions[version] = entry.path();
    }
  }
  if (policy.has_specific()) {
    const Sizes& wanted = policy.specific().versions();
    for (const int64_t version : wanted) {
      if (versions.contains(version)) continue;
      return absl::NotFoundError(
          absl::StrCat("version_policy names version ", version, ", which has no folder"));
    }
    std::erase_if(versions,
                  [&](const auto& each) { return std::ranges::count(wanted, each.first) == 0; });
  } else if (!policy.has_all()) {
    const size_t count = policy.has_latest() ? policy.latest().num_versions() : 1;
    while (versions.size() > count) versions.erase(std::prev(versions.end()));
  }
  if (versions.empty()) return absl::NotFoundError("version_policy leaves no version to serve");
  return versions;
}

// Empty if it is ONNX Runtime's. With none named, Triton goes by the files.
std::string OtherBackEnd(const Folder& folder, const pbtxt::Config& config) {
  if (config.backend() == "onnxruntime" || config.platform() == "onnxruntime_onnx") return "";
  if (!config.backend().empty()) return "back end " + Quoted(config.backend());
  if (!config.platform().empty()) return "platform " + Quoted(config.platform());
  const std::string& file = config.default_model_filename();
  if (!file.empty()) return file.ends_with(".onnx") ? "" : "file " + Quoted(file);
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.is_directory() && exists(entry.path() / "model.onnx")) return "";
  }
  return "no back end, and no model.onnx";
}

absl::StatusOr<TritonModel> ReadModel(const Folder& folder, const std::string& text) {
  google::protobuf::TextFormat::Parser parser;
  FirstParseError error;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(100);
  pbtxt::Config config;
  if (!parser.ParseFromString(text, &config)) return absl::InvalidArgumentError(error.text);
  if (const std::string other = OtherBackEnd(folder, config); !other.empty()) {
    return TritonModel{.skipped = absl::StrCat("skipped ", folder.string(),
                                               ", which is not an ONNX model: it has ", other)};
  }
  const absl::StatusOr<ModelSettings> settings = ReadSettings(folder, config);
  if (!settings.ok()) return settings.status();
  const auto versions = ServedVersions(folder, config.version_policy());
  if (!versions.ok()) return versions.status();
  TritonModel model;
  const auto shared = std::make_shared<const ModelSettings>(*settings);
  const std::string stamp =
      text + absl::StrJoin(settings->model.initial, ";", absl::PairFormatter("="));
  const std::string& name = config.default_model_filename();
  for (const auto& [version, version_folder] : *versions) {
    Folder path = version_folder / (name.empty() ? "model.onnx" : name);
    if (is_directory(path)) path /= "model.onnx";
    model.versions.push_back({FolderName(folder), version, path, shared, stamp});
  }
  return model;
}

}  // namespace

absl::StatusOr<TritonModel> ReadTritonModel(const Folder& folder) {
  const std::string path = folder / kTritonConfigName;
  const absl::StatusOr<std::string> text = ReadTextFile(path);
  if (!text.ok()) return text.status();
  absl::StatusOr<TritonModel> model = ReadModel(folder, *text);
  if (model.ok()) return model;
  return absl::Status(model.status().code(), absl::StrCat(path, ": ", model.status().message()));
}

ModelSettings SettingsFor(const ModelFile& file, ModelSettings given) {
  if (file.from_repository == nullptr) return given;
  const ModelOptions& found = file.from_repository->model;
  ModelOptions& options = given.model;
  given.triton = file.from_repository->triton;
  std::erase_if(given.triton.controls,
                [&](const ControlInput& control) { return options.pinned.contains(control.name); });
  options.pinned.insert(found.pinned.begin(), found.pinned.end());
  for (const auto& [name, shape] : found.shapes) {
    if (!given.frames.contains(name) && !options.pinned.contains(name))
      options.shapes.emplace(name, shape);
  }
  if (options.outputs.empty()) options.outputs = found.outputs;
  if (options.state_mode != StateMode::kNone) {
    options.initial.insert(found.initial.begin(), found.initial.end());
  }
  if (options.state_pairs.empty() && !options.pairs_in_order) {
    if (options.state_mode != StateMode::kNone) options.state_pairs = found.state_pairs;
    if (options.state_mode == StateMode::kFind) options.state_mode = found.state_mode;
  }
  return given;
}

}  // namespace runnel

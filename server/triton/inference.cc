#include "server/triton/inference.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "inference/inference.pb.h"
#include "pipeline/inputs.h"
#include "server/triton/reshape.h"
#include "server/triton/wire.h"

namespace runnel::triton {
namespace {

using inference::InferParameter;
using Bytes = std::span<const std::byte>;

constexpr size_t kLongestSequenceId = 200;

absl::Status BadParameter(const std::string& name, const std::string& wanted) {
  return absl::InvalidArgumentError(absl::StrCat("parameter ", name, " must be ", wanted));
}

std::optional<uint64_t> IntegerOf(const InferParameter& value) {
  if (value.has_int64_param()) return value.int64_param();
  if (value.has_uint64_param()) return value.uint64_param();
  return std::nullopt;
}

absl::Status ReadEncoding(const InferParameter& value, Encoding& encoding) {
  for (const auto& [name, named] : {std::pair{"pcm16", Encoding::kPcm16},
                                    {"mulaw", Encoding::kMuLaw},
                                    {"alaw", Encoding::kALaw}}) {
    if (value.string_param() != name) continue;
    encoding = named;
    return absl::OkStatus();
  }
  return BadParameter("encoding", "'pcm16', 'mulaw' or 'alaw'");
}

// Zero and the empty string mean no sequence.
absl::Status ReadSequenceId(const InferParameter& value, std::string& id) {
  if (const std::optional<uint64_t> number = IntegerOf(value)) {
    if (*number != 0) id = absl::StrCat(*number);
  } else if (value.has_string_param() && value.string_param().size() <= kLongestSequenceId) {
    if (!value.string_param().empty()) id = Quoted(value.string_param());
  } else {
    return BadParameter("sequence_id", absl::StrCat("an integer, or a string of at most ",
                                                    kLongestSequenceId, " bytes"));
  }
  return absl::OkStatus();
}

template <class Tensor>
absl::Status RefuseExtensions(const Tensor& tensor) {
  for (const auto& parameter : tensor.parameters()) {
    if (parameter.first == "shared_memory_region" || parameter.first == "classification") {
      return absl::UnimplementedError(absl::StrCat("tensor ", Quoted(tensor.name()),
                                                   " has parameter ", parameter.first,
                                                   ", which is not supported"));
    }
  }
  return absl::OkStatus();
}

template <class Field>
Bytes BytesOf(const Field& field) {
  return std::as_bytes(std::span(field.data(), field.size()));
}

template <class Element, class Field>
std::optional<Bytes> Narrow(const Field& field, std::list<std::vector<std::byte>>& storage) {
  if (!std::ranges::all_of(field, [](auto value) { return std::in_range<Element>(value); })) {
    return std::nullopt;
  }
  const std::vector<Element> elements(field.begin(), field.end());
  const Bytes bytes = BytesOf(elements);
  return storage.emplace_back(bytes.begin(), bytes.end());
}

// Unset where `contents` cannot hold the type, or holds a value that the type cannot.
std::optional<Bytes> ElementsOf(const inference::InferTensorContents& contents, DataType type,
                                std::list<std::vector<std::byte>>& storage) {
  switch (type) {
    case DataType::kFloat32:
      return BytesOf(contents.fp32_contents());
    case DataType::kFloat64:
      return BytesOf(contents.fp64_contents());
    case DataType::kBool:
      return BytesOf(contents.bool_contents());
    case DataType::kInt8:
      return Narrow<int8_t>(contents.int_contents(), storage);
    case DataType::kInt16:
      return Narrow<int16_t>(contents.int_contents(), storage);
    case DataType::kInt32:
      return BytesOf(contents.int_contents());
    case DataType::kInt64:
      return BytesOf(contents.int64_contents());
    case DataType::kUint8:
      return Narrow<uint8_t>(contents.uint_contents(), storage);
    case DataType::kUint16:
      return Narrow<uint16_t>(contents.uint_contents(), storage);
    case DataType::kUint32:
      return BytesOf(contents.uint_contents());
    case DataType::kUint64:
      return BytesOf(contents.uint64_contents());
    case DataType::kFloat16:
    case DataType::kBFloat16:
      break;
  }
  return std::nullopt;
}

// With no window complete, the output is there all the same, with no rows.
void AddOutput(const ServedModel& model, const Answer& answer, size_t index,
               inference::ModelInferResponse& response) {
  const TensorSpec& spec = model.info().outputs[index];
  auto& output = *response.add_outputs();
  output.set_name(spec.name);
  output.set_datatype(WireName(spec.type));
  std::string& bytes = *response.add_raw_output_contents();
  if (answer.count > 0) {
    const TensorView& tensor = answer.outputs[index];
    // A pipeline's audio has the request's encoding.
    if (tensor.type != spec.type) output.set_datatype(WireName(tensor.type));
    std::optional<Shape> reshaped;
    if (const auto found = model.triton.reshapes.find(spec.name);
        found != model.triton.reshapes.end()) {
      reshaped = Reshaped(tensor.shape, found->second.for_model, found->second.for_client);
    }
    const std::span<const int64_t> shape = reshaped ? *reshaped : tensor.shape;
    output.mutable_shape()->Add(shape.begin(), shape.end());
    bytes.assign(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
    return;
  }
  const OverlappedOutput* overlapped = model.FindOverlapped(index);
  output.add_shape(0);
  for (const int64_t size : overlapped != nullptr ? overlapped->shape : spec.shape) {
    output.add_shape(std::max<int64_t>(size, 0));
  }
}

}  // namespace

const std::string& Inference::model_name() const { return message_.model_name(); }
const std::string& Inference::model_version() const { return message_.model_version(); }

absl::Status Inference::Read() {
  response_.set_id(message_.id());
  absl::Status status = ReadParameters();
  status.Update(ReadInputs());
  for (const auto& output : message_.outputs()) status.Update(RefuseExtensions(output));
  return status;
}

absl::Status Inference::ReadParameter(const std::string& name, const InferParameter& value) {
  if (name == "sequence_id") {
    if (absl::Status status = ReadSequenceId(value, sequence_id_); !status.ok()) return status;
    plain_sequence_id_ = value.has_string_param() ? value.string_param() : sequence_id_;
  } else if (name == "sequence_start" || name == "sequence_end") {
    if (!value.has_bool_param()) return BadParameter(name, "true or false");
    (name == "sequence_start" ? starts_ : ends_) = value.bool_param();
  } else if (name == "sample_rate") {
    const auto rate = static_cast<int64_t>(IntegerOf(value).value_or(0));
    if (rate <= 0) return BadParameter(name, "an integer above 0");
    stated_rate = rate;
  } else if (name == "seed") {
    seed_ = IntegerOf(value);
    if (!seed_) return BadParameter(name, "an integer");
  } else if (name == "encoding") {
    return ReadEncoding(value, encoding);
  }
  return absl::OkStatus();
}

// Reads on past a bad one, since they come in no order and the request must find its sequence.
absl::Status Inference::ReadParameters() {
  absl::Status status;
  for (const auto& parameter : message_.parameters()) {
    status.Update(ReadParameter(parameter.first, parameter.second));
  }
  if (sequence_id_.empty() && starts_ != ends_) {
    status.Update(
        BadParameter("sequence_id", "set, and not 0, on a request that starts or ends a sequence"));
  }
  return status;
}

absl::Status Inference::ReadInputs() {
  const int raw = message_.raw_input_contents_size();
  if (raw != 0 && raw != message_.inputs_size()) {
    return absl::InvalidArgumentError(absl::StrCat("raw_input_contents has ", raw,
                                                   " entries; expected one for each of the ",
                                                   message_.inputs_size(), " inputs"));
  }
  inputs.reserve(message_.inputs_size());
  for (int i = 0; i < message_.inputs_size(); ++i) {
    const auto& input = message_.inputs(i);
    const auto refuse = [&](const auto&... why) {
      return absl::InvalidArgumentError(absl::StrCat("input ", Quoted(input.name()), why...));
    };
    if (absl::Status status = RefuseExtensions(input); !status.ok()) return status;
    const std::optional<DataType> type = TypeFromWire(input.datatype());
    if (!type) {
      return refuse(" has datatype ", Quoted(input.datatype()), "; expected one such as FP32");
    }
    const std::optional<Bytes> bytes = raw != 0 ? BytesOf(message_.raw_input_contents(i))
                                                : ElementsOf(input.contents(), *type, narrowed_);
    if (!bytes) return refuse(" has contents that are not ", input.datatype(), "; send it raw");
    const std::span<const int64_t> shape(input.shape().data(), input.shape().size());
    inputs.push_back({input.name(), {*type, shape, *bytes}});
  }
  return absl::OkStatus();
}

absl::Status Inference::FitTo(const ServedModel& model) {
  const ModelInfo& info = model.info();
  is_last = ends_ && model.is_pipeline();
  if (message_.outputs_size() > std::ssize(info.outputs)) {
    return absl::InvalidArgumentError(absl::StrCat("the request asks for ", message_.outputs_size(),
                                                   " outputs; expected some of ",
                                                   TensorNames(info.outputs)));
  }
  for (const auto& output : message_.outputs()) {
    if (FindTensor(info.outputs, output.name())) continue;
    return absl::InvalidArgumentError(absl::StrCat("unknown output ", Quoted(output.name()),
                                                   "; expected ", TensorNames(info.outputs)));
  }
  if (absl::Status status = ApplyRepository(model); !status.ok()) return status;
  for (auto& [name, tensor] : inputs) {
    const std::optional<size_t> index = FindTensor(info.inputs, name);
    if (!index) continue;
    // Triton has no scalars, so its clients send them as [1].
    if (info.inputs[*index].shape.empty() && ElementCount(tensor.shape) == 1 &&
        model.FindFramed(*index) == nullptr) {
      tensor.shape = {};
    }
  }
  return absl::OkStatus();
}

absl::Status Inference::ApplyRepository(const ServedModel& model) {
  if (!refusal.ok() || only_ends()) return absl::OkStatus();
  // A request may be fitted again, if its stream has ended meanwhile.
  if (!shapes_.empty()) {
    inputs.clear();
    ReadInputs().IgnoreError();
  }
  for (auto& [name, tensor] : inputs) {
    if (model.triton.reshapes.empty()) break;
    const auto found = model.triton.reshapes.find(std::string(name));
    if (found == model.triton.reshapes.end()) continue;
    const auto& [for_client, for_model] = found->second;
    std::optional<Shape> shape = Reshaped(tensor.shape, for_client, for_model);
    if (!shape) {
      return absl::InvalidArgumentError(absl::StrCat("input ", Quoted(name), " has shape ",
                                                     ShapeText(tensor.shape), "; expected ",
                                                     ShapeText(for_client)));
    }
    tensor.shape = shapes_.emplace_back(*std::move(shape));
  }
  for (const ControlInput& control : model.triton.controls) {
    const std::optional<size_t> index = FindTensor(model.info().inputs, control.name);
    if (!index) continue;
    const TensorSpec& spec = model.info().inputs[*index];
    Shape& shape = shapes_.emplace_back(spec.shape);
    std::ranges::replace(shape, kAnySize, 1);
    const bool is_so = sequence_id_.empty() || (control.tells_end ? ends_ : starts_);
    const std::vector<float> values(ElementCount(shape), is_so ? control.if_so : control.if_not);
    std::vector<std::byte>& bytes = narrowed_.emplace_back(values.size() * ByteSize(spec.type));
    FromFloats(values, spec.type, bytes.data());
    inputs.push_back({control.name, {spec.type, shape, bytes}});
  }
  return absl::OkStatus();
}

void Inference::WriteResponse(const ServedModel& model, const Answer& answer) {
  response_.set_model_name(model.name);
  response_.set_model_version(absl::StrCat(model.version));
  if (only_ends()) return;
  if (answer.update) {
    (*response_.mutable_parameters())["update"].set_string_param(
        std::string(kOnUpdateNames[static_cast<size_t>(*answer.update)]));
  }
  if (model.framed()) {
    (*response_.mutable_parameters())["position"].set_int64_param(answer.position);
  }
  const std::vector<TensorSpec>& specs = model.info().outputs;
  for (const auto& output : message_.outputs()) {
    AddOutput(model, answer, *FindTensor(specs, output.name()), response_);
  }
  if (!message_.outputs().empty()) return;
  for (size_t i = 0; i < specs.size(); ++i) AddOutput(model, answer, i, response_);
}

}  // namespace runnel::triton

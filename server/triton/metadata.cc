#include "server/triton/metadata.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "pipeline/description.h"
#include "server/triton/wire.h"

namespace runnel::triton {
namespace {

constexpr char kPlatform[] = "onnx_onnxv1";

// With no control inputs, and in the shapes of the model's repository.
ModelDescription ForClients(const ServedModel& model) {
  ModelDescription description = DescriptionOf(model);
  std::erase_if(description.inputs, [&](const TensorInfo& input) {
    return std::ranges::count(model.triton.controls, input.name, &ControlInput::name) > 0;
  });
  for (auto* tensors : {&description.inputs, &description.outputs}) {
    for (TensorInfo& tensor : *tensors) {
      const auto found = model.triton.reshapes.find(tensor.name);
      if (found != model.triton.reshapes.end()) tensor.shape = found->second.for_client;
    }
  }
  return description;
}

Shape InputShape(const TensorInfo& input) {
  if (input.window != 0)
    return input.channels == 1 ? Shape{kAnySize} : Shape{kAnySize, input.channels};
  return input.shape.empty() ? Shape{1} : input.shape;
}

Shape OutputShape(const TensorInfo& output, bool framed) {
  Shape shape = output.shape;
  if (framed && output.content == Content::kTensor) shape.insert(shape.begin(), kAnySize);
  return shape;
}

void Fill(const TensorInfo& spec, const Shape& shape,
          inference::ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(spec.name);
  tensor.set_datatype(WireName(spec.type));
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
}

template <class ConfigTensor>
void Fill(const TensorInfo& spec, const Shape& shape, ConfigTensor& tensor) {
  inference::DataType type = inference::TYPE_INVALID;
  if (inference::DataType_Parse(absl::StrCat("TYPE_", WireName(spec.type)), &type)) {
    tensor.set_data_type(type);
  }
  tensor.set_name(spec.name);
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
}

}  // namespace

void DescribeServer(inference::ServerMetadataResponse& metadata) {
  metadata.set_name("runnel");
  metadata.set_version(RUNNEL_VERSION);
  for (const char* name : {"sequence", "model_configuration", "binary_tensor_data"}) {
    metadata.add_extensions(name);
  }
}

void Describe(const ServedModel& model, const Catalog& catalog,
              inference::ModelMetadataResponse& metadata) {
  const ModelDescription description = ForClients(model);
  metadata.set_name(model.name);
  metadata.set_platform(kPlatform);
  for (const auto& other : catalog.List()) {
    if (other->name == model.name) metadata.add_versions(absl::StrCat(other->version));
  }
  for (const TensorInfo& spec : description.inputs) {
    Fill(spec, InputShape(spec), *metadata.add_inputs());
  }
  for (const TensorInfo& spec : description.outputs) {
    Fill(spec, OutputShape(spec, model.framed()), *metadata.add_outputs());
  }
}

void Describe(const ServedModel& model, std::chrono::milliseconds idle_time,
              inference::ModelConfig& config) {
  const ModelDescription description = ForClients(model);
  config.set_name(model.name);
  config.set_platform(kPlatform);
  config.set_backend("runnel");
  for (const TensorInfo& spec : description.inputs) {
    inference::ModelInput& input = *config.add_input();
    Fill(spec, InputShape(spec), input);
    input.set_optional(spec.unused);
  }
  for (const TensorInfo& spec : description.outputs) {
    Fill(spec, OutputShape(spec, model.framed()), *config.add_output());
  }
  if (model.remembers()) {
    const std::chrono::microseconds idle = model.triton.idle_time.value_or(idle_time);
    config.mutable_sequence_batching()->set_max_sequence_idle_microseconds(idle.count());
  }
}

}  // namespace runnel::triton

#include "server/triton/metadata.h"

#include <absl/strings/str_cat.h>

#include "server/triton/wire.h"

namespace runnel::triton {
namespace {

constexpr char kPlatform[] = "onnx_onnxv1";

Shape InputShape(const ServedModel& model, size_t input) {
  if (const FramedInput* framed = model.FindFramed(input)) {
    return framed->channels == 1 ? Shape{kAnySize} : Shape{kAnySize, framed->channels};
  }
  const Shape& shape = model.info().inputs[input].shape;
  return shape.empty() ? Shape{1} : shape;
}

Shape OutputShape(const ServedModel& model, size_t output) {
  const OverlappedOutput* overlapped = model.FindOverlapped(output);
  Shape shape = overlapped != nullptr ? overlapped->shape : model.info().outputs[output].shape;
  if (model.framed()) shape.insert(shape.begin(), kAnySize);
  return shape;
}

void Fill(const TensorSpec& spec, const Shape& shape,
          inference::ModelMetadataResponse::TensorMetadata& tensor) {
  tensor.set_name(spec.name);
  tensor.set_datatype(WireName(spec.type));
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
}

template <class ConfigTensor>
void Fill(const TensorSpec& spec, const Shape& shape, ConfigTensor& tensor) {
  inference::DataType type = inference::TYPE_INVALID;
  if (inference::DataType_Parse(absl::StrCat("TYPE_", WireName(spec.type)), &type)) {
    tensor.set_data_type(type);
  }
  tensor.set_name(spec.name);
  tensor.mutable_dims()->Add(shape.begin(), shape.end());
}

}  // namespace

void Describe(const ServedModel& model, const Catalog& catalog,
              inference::ModelMetadataResponse& metadata) {
  const ModelInfo& info = model.info();
  metadata.set_name(model.name);
  metadata.set_platform(kPlatform);
  for (const auto& other : catalog.List()) {
    if (other->name == model.name) metadata.add_versions(absl::StrCat(other->version));
  }
  for (size_t i = 0; i < info.inputs.size(); ++i) {
    Fill(info.inputs[i], InputShape(model, i), *metadata.add_inputs());
  }
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    Fill(info.outputs[i], OutputShape(model, i), *metadata.add_outputs());
  }
}

void Describe(const ServedModel& model, std::chrono::microseconds idle_time,
              inference::ModelConfig& config) {
  const ModelInfo& info = model.info();
  config.set_name(model.name);
  config.set_platform(kPlatform);
  config.set_backend("runnel");
  for (size_t i = 0; i < info.inputs.size(); ++i) {
    inference::ModelInput& input = *config.add_input();
    Fill(info.inputs[i], InputShape(model, i), input);
    input.set_optional(info.inputs[i].unused);
  }
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    Fill(info.outputs[i], OutputShape(model, i), *config.add_output());
  }
  if (model.remembers()) {
    config.mutable_sequence_batching()->set_max_sequence_idle_microseconds(idle_time.count());
  }
}

}  // namespace runnel::triton

#include "client/cpp/wire.h"

#include <algorithm>

namespace runnel::client {
namespace {

std::vector<TensorInfo> FromWire(const google::protobuf::RepeatedPtrField<v1::TensorSpec>& specs) {
  std::vector<TensorInfo> infos;
  for (const v1::TensorSpec& spec : specs) {
    infos.push_back({
        .name = spec.name(),
        .type = static_cast<DataType>(spec.type()),
        .shape = {spec.shape().begin(), spec.shape().end()},
        .time_axis = spec.has_time_axis() ? std::optional<int>(spec.time_axis()) : std::nullopt,
        .unused = spec.unused(),
        .window = spec.frame().window(),
        .channels = spec.frame().channels(),
        .hop = spec.has_frame() ? spec.frame().hop() : spec.overlap_add_hop(),
        .content = static_cast<Content>(spec.content()),
        .period = spec.period(),
    });
  }
  return infos;
}

}  // namespace

void ToWire(const Inputs& inputs, std::span<const TensorInfo> specs,
            google::protobuf::RepeatedPtrField<v1::Tensor>& tensors) {
  const auto unnamed = [](const Input& input) { return input.name.empty(); };
  const bool by_place =
      specs.size() > 1 && inputs.size() <= specs.size() && std::ranges::all_of(inputs, unnamed);
  tensors.Clear();
  for (const auto& [name, view] : inputs) {
    v1::Tensor& tensor = *tensors.Add();
    const bool only_one = specs.size() == 1 && inputs.size() == 1 && name == specs[0].name;
    if (!name.empty() && !only_one) tensor.mutable_name()->assign(name);
    if (by_place) tensor.set_name(specs[tensors.size() - 1].name);
    tensor.set_type(static_cast<v1::DataType>(view.type));
    tensor.mutable_shape()->Add(view.shape.begin(), view.shape.end());
    tensor.mutable_data()->assign(reinterpret_cast<const char*>(view.bytes.data()),
                                  view.bytes.size());
  }
}

v1::Open ToWire(const StreamOptions& options) {
  v1::Open open;
  open.set_model(options.model);
  if (options.version) open.set_version(*options.version);
  ToWire(options.initial_state, {}, *open.mutable_initial_state());
  if (options.seed) open.set_seed(*options.seed);
  open.set_checkpoint(options.checkpoint);
  open.set_resumable(options.checkpoint_interval > 0 && options.allow_handback);
  open.set_wants_notice(true);
  open.set_sample_rate(options.sample_rate);
  open.set_channels(options.channels);
  open.set_label(options.label);
  return open;
}

ModelDescription FromWire(const v1::Model& model) {
  std::vector<StageInfo> stages;
  for (const v1::Stage& stage : model.stages()) {
    stages.push_back({.name = stage.name(), .kind = stage.kind(), .detail = stage.detail()});
  }
  return {.name = model.name(),
          .version = model.version(),
          .fingerprint = model.fingerprint(),
          .inputs = FromWire(model.inputs()),
          .outputs = FromWire(model.outputs()),
          .state = FromWire(model.state()),
          .state_summary = model.state_summary(),
          .sample_rate = model.sample_rate(),
          .unscaled = model.unscaled(),
          .stages = std::move(stages),
          .delay = model.delay()};
}

absl::Status FromWire(int code, const std::string& message) {
  return {static_cast<absl::StatusCode>(code), message};
}

}  // namespace runnel::client

#include "tests/support/model_calls.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>

namespace runnel {
namespace {

void ThrowIfFailed(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

int64_t RowsBefore(const Tensor& tensor, int axis) {
  return ElementCount(std::span(tensor.shape).first(axis));
}

int64_t BytesInStep(const Tensor& tensor, int axis) {
  return ElementCount(std::span(tensor.shape).subspan(axis + 1)) * ByteSize(tensor.type);
}

}  // namespace

Tensor NoiseTensor(Shape shape, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<float> values(ElementCount(shape));
  for (float& value : values) value = std::uniform_real_distribution(-1.0F, 1.0F)(random);
  return MakeTensor(std::move(shape), values);
}

std::vector<float> FloatsIn(const Tensor& tensor) {
  std::vector<float> values(ElementCount(tensor.shape));
  ToFloats(tensor.type, tensor.bytes.data(), values);
  return values;
}

Tensor SliceTensor(const Tensor& tensor, int axis, int64_t start, int64_t count) {
  Tensor part{tensor.type, tensor.shape};
  part.shape[axis] = count;
  const int64_t step = BytesInStep(tensor, axis);
  for (int64_t row = 0; row < RowsBefore(tensor, axis); ++row) {
    const auto first = tensor.bytes.begin() + (row * tensor.shape[axis] + start) * step;
    part.bytes.insert(part.bytes.end(), first, first + count * step);
  }
  return part;
}

Tensor JoinTensors(const Tensors& parts, int axis) {
  Tensor whole{parts[0].type, parts[0].shape};
  whole.shape[axis] = 0;
  for (const Tensor& part : parts) whole.shape[axis] += part.shape[axis];
  for (int64_t row = 0; row < RowsBefore(whole, axis); ++row) {
    for (const Tensor& part : parts) {
      const int64_t size = part.shape[axis] * BytesInStep(part, axis);
      const auto first = part.bytes.begin() + row * size;
      whole.bytes.insert(whole.bytes.end(), first, first + size);
    }
  }
  return whole;
}

std::vector<TensorView> ViewsOf(const Tensors& tensors) {
  std::vector<TensorView> views(tensors.size());
  std::ranges::transform(tensors, views.begin(), &Tensor::view);
  return views;
}

double RelativeError(const Tensor& got, const Tensor& expected) {
  const std::vector<float> a = FloatsIn(got);
  const std::vector<float> b = FloatsIn(expected);
  if (a.size() != b.size()) return INFINITY;
  double error = 0;
  double scale = 1;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isnan(a[i] - b[i])) return INFINITY;
    error = std::max<double>(error, std::fabs(a[i] - b[i]));
    scale = std::max<double>(scale, std::fabs(b[i]));
  }
  return error / scale;
}

std::shared_ptr<const Model> LoadOrThrow(const OnnxBuilder& onnx, const ModelOptions& options) {
  auto model = Model::Parse(onnx.Bytes(), options);
  ThrowIfFailed(model.status());
  return *std::move(model);
}

std::string LoadError(const OnnxBuilder& onnx, const ModelOptions& options) {
  const auto model = Model::Parse(onnx.Bytes(), options);
  if (model.ok()) throw std::runtime_error("the model loaded. " + (*model)->info().state_summary);
  return std::string(model.status().message());
}

std::vector<std::string> StateOf(const Model& model) {
  std::vector<std::string> names;
  for (const StateSpec& state : model.info().state) {
    names.push_back(state.output.empty() ? state.name : state.output + "=" + state.name);
  }
  return names;
}

ChunkCall::ChunkCall(const Model& model, Tensors inputs, StreamState& state)
    : inputs_(std::move(inputs)), state_(&state) {
  auto plan = model.Prepare(ViewsOf(inputs_));
  ThrowIfFailed(plan.status());
  plan_ = *std::move(plan);
  for (const Tensor& input : inputs_) input_pointers_.push_back(input.bytes.data());
  for (const Shape& shape : plan_->output_shapes()) {
    const DataType type = model.info().outputs[outputs_.size()].type;
    // Not zeros, so that an element that is never written shows.
    outputs_.push_back(
        {type, shape, std::vector(ElementCount(shape) * ByteSize(type), std::byte{0x7f})});
    output_pointers_.push_back(outputs_.back().bytes.data());
  }
  lengths_.resize(outputs_.size());
}

const Tensors& ChunkCall::outputs() const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Tensor& output = outputs_[i];
    if (const std::optional<int> axis = plan_->LengthAxis(i)) output.shape[*axis] = lengths_[i];
    output.bytes.resize(ElementCount(output.shape) * ByteSize(output.type));
  }
  return outputs_;
}

std::vector<absl::Status> RunTogether(const std::vector<ChunkCall>& calls) {
  std::vector<Job> jobs(calls.size());
  std::ranges::transform(calls, jobs.begin(), &ChunkCall::job);
  thread_local Runner runner;
  runner.Run(jobs);
  std::vector<absl::Status> statuses(jobs.size());
  std::ranges::transform(jobs, statuses.begin(), &Job::status);
  return statuses;
}

Tensors RunOne(const Model& model, Tensors inputs, StreamState& state) {
  std::vector<ChunkCall> calls;
  calls.emplace_back(model, std::move(inputs), state);
  ThrowIfFailed(RunTogether(calls)[0]);
  return calls[0].outputs();
}

Tensors RunOne(const Model& model, Tensors inputs) {
  StreamState state = model.NewState();
  return RunOne(model, std::move(inputs), state);
}

Tensors RunInPieces(const Model& model, const Tensors& inputs,
                    const std::vector<int64_t>& lengths) {
  const ModelInfo& info = model.info();
  StreamState state = model.NewState();
  std::vector<Tensors> pieces(info.outputs.size());
  int64_t start = 0;
  for (const int64_t length : lengths) {
    Tensors chunk = inputs;
    for (size_t i = 0; i < chunk.size(); ++i) {
      const std::optional<int> axis = info.inputs[i].time_axis;
      if (axis) chunk[i] = SliceTensor(inputs[i], *axis, start, length);
    }
    const Tensors outputs = RunOne(model, chunk, state);
    for (size_t i = 0; i < outputs.size(); ++i) pieces[i].push_back(outputs[i]);
    start += length;
  }
  Tensors outputs;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const std::optional<int> axis = info.outputs[i].time_axis;
    outputs.push_back(axis ? JoinTensors(pieces[i], *axis) : pieces[i].back());
  }
  return outputs;
}

}  // namespace runnel

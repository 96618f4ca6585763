// Drives Model and Runner from tests.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "engine/model.h"
#include "tests/support/onnx_builder.h"

namespace runnel {

using Tensors = std::vector<Tensor>;

// Runs a model as its file says, with nothing carried.
inline const ModelOptions kAsIs = {.state_mode = StateMode::kNone};

// Uniform in [-1, 1].
Tensor NoiseTensor(Shape shape, uint32_t seed = 1);
std::vector<float> FloatsIn(const Tensor& tensor);
// With no conversion. T is int32_t, int64_t or double.
template <class T>
Tensor TensorOf(Shape shape, const std::vector<T>& elements) {
  const auto bytes = std::as_bytes(std::span(elements));
  const DataType type = std::is_same_v<T, double> ? DataType::kFloat64
                        : sizeof(T) == 4          ? DataType::kInt32
                                                  : DataType::kInt64;
  return {type, std::move(shape), {bytes.begin(), bytes.end()}};
}
template <class T>
std::vector<T> ElementsIn(const Tensor& tensor) {
  std::vector<T> elements(tensor.bytes.size() / sizeof(T));
  std::ranges::copy(tensor.bytes, std::as_writable_bytes(std::span(elements)).begin());
  return elements;
}
Tensor SliceTensor(const Tensor& tensor, int axis, int64_t start, int64_t count);
Tensor JoinTensors(const Tensors& parts, int axis);
std::vector<TensorView> ViewsOf(const Tensors& tensors);
// max(abs(got - expected)) / max(1, max(abs(expected))); infinite for a NaN or unequal sizes.
double RelativeError(const Tensor& got, const Tensor& expected);

// These throw std::runtime_error, which fails the test, where the outcome is the opposite.
std::shared_ptr<const Model> LoadOrThrow(const OnnxBuilder& onnx, const ModelOptions& options = {});
std::string LoadError(const OnnxBuilder& onnx, const ModelOptions& options = {});

// "OUTPUT=INPUT" for each pair, or the name of state that the file does not expose.
std::vector<std::string> StateOf(const Model& model);

// A prepared chunk with room for its outputs. `state` must outlive it.
class ChunkCall {
 public:
  // Throws if the model refuses the inputs.
  ChunkCall(const Model& model, Tensors inputs, StreamState& state);
  ChunkCall(ChunkCall&&) = default;

  Job job() const { return {plan_.get(), input_pointers_, output_pointers_, state_, {}, lengths_}; }
  // After the run, cut to the lengths that it decided.
  const Tensors& outputs() const;

 private:
  Tensors inputs_;
  mutable Tensors outputs_;
  mutable std::vector<int64_t> lengths_;
  std::vector<const void*> input_pointers_;
  std::vector<void*> output_pointers_;
  std::shared_ptr<const ChunkPlan> plan_;
  StreamState* state_;
};

// Runs the calls as one batch, and returns the status of each.
std::vector<absl::Status> RunTogether(const std::vector<ChunkCall>& calls);
// Throws if the chunk fails.
Tensors RunOne(const Model& model, Tensors inputs, StreamState& state);
// From the start of a stream.
Tensors RunOne(const Model& model, Tensors inputs);
// Cuts the inputs along their time axes, and sends the pieces down one new stream. Joins the
// outputs that keep time, and returns the last of the others.
Tensors RunInPieces(const Model& model, const Tensors& inputs, const std::vector<int64_t>& lengths);

}  // namespace runnel

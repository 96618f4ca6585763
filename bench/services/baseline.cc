// The service that a team would write: state for each stream, and ONNX Runtime for each chunk.
// Arguments: the ONNX file, then the output for each of the model's state tensors.
#include <memory>

#include "bench/engines/onnxruntime_session.h"
#include "bench/services/backend.h"

namespace runnel::bench {
namespace {

struct SharedModel {
  Ort::Session session;
  // State comes first.
  std::vector<const char*> input_names;
  std::vector<const char*> output_names;
};

Ort::Value View(const v1::Tensor& tensor) {
  return Borrow(tensor.data().data(), tensor.data().size(),
                {tensor.shape().begin(), tensor.shape().end()}, tensor.type());
}

class Stream {
 public:
  Stream(SharedModel& shared, const v1::Model& model) : shared_(shared) {
    for (const v1::TensorSpec& state : model.state()) {
      inputs_.push_back(Zeros({state.shape().begin(), state.shape().end()}));
      outputs_.push_back(Zeros({state.shape().begin(), state.shape().end()}));
    }
  }

  void Run(const v1::Chunk& chunk, v1::Result& result) {
    const size_t states = inputs_.size();
    for (const v1::Tensor& input : chunk.inputs()) inputs_.push_back(View(input));
    for (const v1::Tensor& output : result.outputs()) outputs_.push_back(View(output));
    shared_.session.Run(Ort::RunOptions(nullptr), shared_.input_names.data(), inputs_.data(),
                        inputs_.size(), shared_.output_names.data(), outputs_.data(),
                        outputs_.size());
    inputs_.erase(inputs_.begin() + states, inputs_.end());
    outputs_.erase(outputs_.begin() + states, outputs_.end());
    inputs_.swap(outputs_);
  }

 private:
  SharedModel& shared_;
  std::vector<Ort::Value> inputs_;
  std::vector<Ort::Value> outputs_;
};

}  // namespace

Backend MakeBackend(const v1::Model& model, std::span<char*> arguments) {
  auto shared = std::make_shared<SharedModel>(SharedModel{OpenSession(arguments[0])});
  shared->output_names.assign(arguments.begin() + 1, arguments.end());
  for (const auto& state : model.state()) shared->input_names.push_back(state.name().c_str());
  for (const auto& input : model.inputs()) shared->input_names.push_back(input.name().c_str());
  for (const auto& output : model.outputs()) shared->output_names.push_back(output.name().c_str());
  return [shared, &model] {
    return std::bind_front(&Stream::Run, std::make_shared<Stream>(*shared, model));
  };
}

}  // namespace runnel::bench

#include "bench/engines/contestant.h"
#include "bench/engines/onnxruntime_session.h"

namespace runnel::bench {
namespace {

// Nothing is allocated or copied between runs: state swaps between two buffers.
class OnnxRuntime : public Contestant {
 public:
  explicit OnnxRuntime(Task& task) : task_(task), session_(OpenSession(task.model)) {
    for (const CarriedState& state : task.state) {
      input_names_.push_back(state.input.c_str());
      output_names_.push_back(state.output.c_str());
      inputs_.push_back(Zeros(state.shape));
      outputs_.push_back(Zeros(state.shape));
    }
    for (Port& input : task.inputs) {
      input_names_.push_back(input.name.c_str());
      inputs_.emplace_back(nullptr);
    }
    for (Port& output : task.outputs) {
      output_names_.push_back(output.name.c_str());
      outputs_.push_back(View(output, 0));
    }
    for (int chunk = 0; chunk < task.chunks; ++chunk) {
      for (Port& input : task.inputs) chunks_.push_back(View(input, chunk));
    }
  }

  void Step(int chunk) override {
    SwapInputs(chunk);
    session_.Run(options_, input_names_.data(), inputs_.data(), inputs_.size(),
                 output_names_.data(), outputs_.data(), outputs_.size());
    SwapInputs(chunk);
    std::swap_ranges(inputs_.begin(), inputs_.begin() + task_.state.size(), outputs_.begin());
  }

  std::string Version() const override { return Ort::GetVersionString(); }

 private:
  static Ort::Value View(Port& port, int index) {
    return Borrow(port.at(index).data(), port.size, port.shape, port.onnx_type);
  }

  void SwapInputs(int chunk) {
    std::swap_ranges(inputs_.begin() + task_.state.size(), inputs_.end(),
                     chunks_.begin() + chunk * task_.inputs.size());
  }

  const Task& task_;
  Ort::Session session_;
  Ort::RunOptions options_;
  // State comes first in these four.
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<Ort::Value> inputs_;
  std::vector<Ort::Value> outputs_;
  std::vector<Ort::Value> chunks_;
};

}  // namespace

std::unique_ptr<Contestant> MakeContestant(Task& task) {
  return std::make_unique<OnnxRuntime>(task);
}

}  // namespace runnel::bench

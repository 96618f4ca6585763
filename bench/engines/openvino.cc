#include <cstring>
#include <openvino/runtime/core.hpp>
#include <openvino/runtime/intel_cpu/properties.hpp>

#include "bench/engines/contestant.h"

namespace runnel::bench {
namespace {

// Fills the request's own tensors, which spares OpenVINO from binding new ones for each run.
class OpenVino : public Contestant {
 public:
  explicit OpenVino(Task& task) : task_(task) {
    // Left alone, OpenVINO computes in bf16 where the CPU has it.
    request_ =
        core_
            .compile_model(task.model, "CPU", ov::hint::inference_precision(ov::element::f32),
                           ov::hint::performance_mode(ov::hint::PerformanceMode::LATENCY),
                           ov::inference_num_threads(1), ov::hint::enable_cpu_pinning(false),
                           ov::intel_cpu::denormals_optimization(true))
            .create_infer_request();
    for (const Port& input : task.inputs) inputs_.push_back(request_.get_tensor(input.name));
    for (const CarriedState& state : task.state) {
      ov::Tensor input = request_.get_tensor(state.input);
      std::memset(input.data(), 0, input.get_byte_size());
      state_.emplace_back(input, request_.get_tensor(state.output));
    }
  }

  void Step(int chunk) override {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      std::memcpy(inputs_[i].data(), task_.inputs[i].at(chunk).data(), task_.inputs[i].size);
    }
    request_.infer();
    for (auto& [input, output] : state_) {
      std::memcpy(input.data(), output.data(), output.get_byte_size());
    }
  }

  void Publish() override {
    for (Port& output : task_.outputs) {
      ov::Tensor tensor = request_.get_tensor(output.name);
      OPENVINO_ASSERT(tensor.get_byte_size() == output.size, output.name, " has another size");
      std::memcpy(output.bytes.data(), tensor.data(), output.size);
    }
  }

  std::string Version() const override { return ov::get_openvino_version().buildNumber; }

 private:
  Task& task_;
  ov::Core core_;
  ov::InferRequest request_;
  std::vector<ov::Tensor> inputs_;
  std::vector<std::pair<ov::Tensor, ov::Tensor>> state_;
};

}  // namespace

std::unique_ptr<Contestant> MakeContestant(Task& task) { return std::make_unique<OpenVino>(task); }

}  // namespace runnel::bench

#include <hwy/targets.h>

#include <stdexcept>

#include "bench/engines/contestant.h"
#include "engine/model.h"

namespace runnel::bench {
namespace {

template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

ModelOptions OptionsFor(const Task& task) {
  const std::map<std::string, StateMode> state_modes = {{"find", StateMode::kFind},
                                                        {"carry", StateMode::kCarry},
                                                        {"only", StateMode::kOnly},
                                                        {"none", StateMode::kNone}};
  const std::map<std::string, HiddenStart> starts = {
      {"find", HiddenStart::kFind}, {"file", HiddenStart::kFile}, {"zero", HiddenStart::kZero}};
  const std::map<std::string, Precision> precisions = {
      {"f32", Precision::kFloat32}, {"bf16", Precision::kBFloat16}, {"int8", Precision::kInt8}};
  ModelOptions options = {.pinned = task.pinned,
                          .state_mode = state_modes.at(task.options.at("state")),
                          .hidden_start = starts.at(task.options.at("initial")),
                          .precision = precisions.at(task.options.at("precision"))};
  for (const Port& input : task.inputs) options.example_shapes[input.name] = input.shape;
  for (const Port& output : task.outputs) options.outputs.push_back(output.name);
  return options;
}

// The task lists inputs and outputs in the model's order.
class Runnel : public Contestant {
 public:
  explicit Runnel(Task& task)
      : task_(task),
        model_(OrThrow(Model::Load(task.model, OptionsFor(task)))),
        states_(task.lanes, model_->NewState()),
        jobs_(task.chunks) {
    std::vector<TensorView> views;
    for (Port& input : task.inputs) {
      views.push_back({static_cast<DataType>(input.onnx_type), input.shape, input.at(0)});
    }
    plan_ = OrThrow(model_->Prepare(views));

    const size_t inputs = task.inputs.size();
    const size_t outputs = task.outputs.size();
    for (int slot = 0; slot < task.chunks * task.lanes; ++slot) {
      for (Port& input : task.inputs) inputs_.push_back(input.at(slot).data());
    }
    for (int lane = 0; lane < task.lanes; ++lane) {
      for (Port& output : task.outputs) outputs_.push_back(output.at(lane).data());
    }
    for (int slot = 0; slot < task.chunks * task.lanes; ++slot) {
      const int lane = slot % task.lanes;
      jobs_[slot / task.lanes].push_back(
          {plan_.get(), std::span(inputs_).subspan(slot * inputs, inputs),
           std::span(outputs_).subspan(lane * outputs, outputs), &states_[lane]});
    }
  }

  void Step(int chunk) override {
    runner_.Run(jobs_[chunk]);
    for (const Job& job : jobs_[chunk]) {
      if (!job.status.ok()) throw std::runtime_error(job.status.ToString());
    }
  }

  void PrepareOtherShapes() override {
    std::vector<Tensor> zeros;
    std::vector<TensorView> views;
    zeros.reserve(task_.inputs.size());
    for (const Shape& shape : task_.other_shapes) {
      const auto type = static_cast<DataType>(task_.inputs.at(zeros.size()).onnx_type);
      zeros.push_back({type, shape, std::vector<std::byte>(ElementCount(shape) * ByteSize(type))});
      views.push_back(zeros.back().view());
    }
    OrThrow(model_->Prepare(views));
  }

  std::string Version() const override { return std::string(InstructionSet()); }
  int64_t MultiplyAdds() const override { return plan_->multiply_adds(); }

 private:
  const Task& task_;
  std::shared_ptr<const Model> model_;
  std::shared_ptr<const ChunkPlan> plan_;
  std::vector<StreamState> states_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<std::vector<Job>> jobs_;  // For each chunk.
  Runner runner_;
};

}  // namespace

std::unique_ptr<Contestant> MakeContestant(Task& task) {
  // Highway gives better targets lower bits.
  if (task.options.at("isa") == "avx2") hwy::DisableTargets(HWY_AVX2 - 1);
  return std::make_unique<Runnel>(task);
}

}  // namespace runnel::bench

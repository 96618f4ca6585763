#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "bench/engines/contestant.h"

// tract's wheel has its C API, but not the header. Every object is an opaque pointer.
extern "C" {
const char* tract_version();
const char* tract_get_last_error();
int tract_onnx_create(void** onnx);
int tract_onnx_load(void* onnx, const char* path, void** model);
int tract_inference_model_into_model(void** model, void** typed);
int tract_model_into_runnable(void** typed, void** runnable);
int tract_runnable_spawn_state(void* runnable, void** state);
int tract_state_run(void* state, void** inputs, void** outputs);
int tract_tensor_from_bytes(int type, size_t rank, const size_t* shape, const void* data,
                            void** tensor);
int tract_tensor_as_bytes(void* tensor, int* type, size_t* rank, const size_t** shape,
                          const void** data);
int tract_tensor_destroy(void** tensor);
}

namespace runnel::bench {
namespace {

constexpr int kOnnxFloat = 1;

void Check(int result) {
  if (result != 0) throw std::runtime_error(tract_get_last_error());
}

void* NewTensor(int onnx_type, const std::vector<int64_t>& shape, const void* data) {
  const std::map<int, int> types = {{kOnnxFloat, 0x34}, {6, 0x24}, {7, 0x28}, {9, 0x01}};
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  void* tensor = nullptr;
  Check(tract_tensor_from_bytes(types.at(onnx_type), sizes.size(), sizes.data(), data, &tensor));
  return tensor;
}

// The file lists its state first, and then the task's inputs or outputs. New state is handed back
// with no copy. What is made once lasts as long as the process.
class Tract : public Contestant {
 public:
  explicit Tract(Task& task)
      : task_(task),
        inputs_(task.state.size() + task.inputs.size()),
        outputs_(task.state.size() + task.outputs.size()) {
    void *onnx = nullptr, *model = nullptr, *typed = nullptr, *runnable = nullptr;
    Check(tract_onnx_create(&onnx));
    Check(tract_onnx_load(onnx, task.model.c_str(), &model));
    Check(tract_inference_model_into_model(&model, &typed));
    Check(tract_model_into_runnable(&typed, &runnable));
    Check(tract_runnable_spawn_state(runnable, &session_));
    for (size_t i = 0; i < task.state.size(); ++i) {
      const std::vector<int64_t>& shape = task.state[i].shape;
      const std::vector<float> zeros(
          std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
      inputs_[i] = NewTensor(kOnnxFloat, shape, zeros.data());
    }
    for (int chunk = 0; chunk < task.chunks; ++chunk) {
      for (Port& input : task.inputs) {
        chunks_.push_back(NewTensor(input.onnx_type, input.shape, input.at(chunk).data()));
      }
    }
  }

  void Step(int chunk) override {
    const size_t carried = task_.state.size();
    const size_t count = task_.inputs.size();
    std::copy_n(&chunks_[chunk * count], count, &inputs_[carried]);
    for (void*& output : outputs_) {
      if (output != nullptr) Check(tract_tensor_destroy(&output));
    }
    Check(tract_state_run(session_, inputs_.data(), outputs_.data()));
    std::swap_ranges(inputs_.data(), inputs_.data() + carried, outputs_.data());
  }

  void Publish() override {
    void** tensor = &outputs_[task_.state.size()];
    for (Port& output : task_.outputs) {
      int type = 0;
      size_t rank = 0;
      const size_t* shape = nullptr;
      const void* data = nullptr;
      Check(tract_tensor_as_bytes(*tensor++, &type, &rank, &shape, &data));
      // A type's low four bits are its size.
      const auto element = static_cast<size_t>(type & 0xf);
      if (std::reduce(shape, shape + rank, element, std::multiplies()) != output.size) {
        throw std::runtime_error(output.name + " has another size");
      }
      std::memcpy(output.bytes.data(), data, output.size);
    }
  }

  std::string Version() const override { return tract_version(); }

 private:
  Task& task_;
  void* session_ = nullptr;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<void*> chunks_;
};

}  // namespace

std::unique_ptr<Contestant> MakeContestant(Task& task) { return std::make_unique<Tract>(task); }

}  // namespace runnel::bench

// Any bytes, taken as an ONNX file, either load and run or are refused.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "engine/model.h"

namespace runnel {
namespace {

// Low enough that the worst model that passes them runs within libFuzzer's timeout.
constexpr ModelLimits kLimits = {.plans = 4, .chunk_elements = 1 << 14, .memory_bytes = 8 << 20};
constexpr int64_t kMaxMultiplyAdds = 1 << 22;
// Enough to take both of the kernels' layouts.
constexpr int kBatchSizes[] = {1, 17};

struct Stream {
  StreamState state;
  std::vector<std::vector<std::byte>> outputs;
  std::vector<void*> pointers;
};

// A refusal is fine. An internal error is a finding.
bool Succeeded(const absl::Status& status) {
  if (!absl::IsInternal(status)) return status.ok();
  std::fputs(status.ToString().c_str(), stderr);
  std::abort();
}

void RunBatch(const Model& model, const ChunkPlan& plan, std::span<const void* const> inputs,
              int size) {
  std::vector<Stream> streams(size);
  std::vector<Job> jobs;
  for (Stream& stream : streams) {
    stream.state = model.NewState();
    for (size_t i = 0; i < plan.output_shapes().size(); ++i) {
      const size_t bytes =
          ElementCount(plan.output_shapes()[i]) * ByteSize(model.info().outputs[i].type);
      stream.pointers.push_back(stream.outputs.emplace_back(bytes).data());
    }
    jobs.push_back({&plan, inputs, stream.pointers, &stream.state});
  }
  Runner().Run(jobs);
  if (jobs.front().status != jobs.back().status) std::abort();
}

void Exercise(std::string_view onnx, StateMode mode) {
  const auto model = Model::Parse(onnx, {.state_mode = mode, .limits = kLimits});
  if (!Succeeded(model.status())) return;
  const std::vector<Tensor> example = (*model)->ExampleInputs();
  std::vector<TensorView> views;
  std::vector<const void*> inputs;
  for (const Tensor& tensor : example) {
    views.push_back(tensor.view());
    inputs.push_back(tensor.bytes.data());
  }
  const auto plan = (*model)->Prepare(views);
  if (!Succeeded(plan.status()) || (*plan)->multiply_adds() > kMaxMultiplyAdds) return;
  for (const int size : kBatchSizes) RunBatch(**model, **plan, inputs, size);
}

}  // namespace
}  // namespace runnel

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  // The length picks the mode, so that every input stays a plain ONNX file.
  runnel::Exercise({reinterpret_cast<const char*>(data), size},
                   static_cast<runnel::StateMode>(size % 3));
  return 0;
}

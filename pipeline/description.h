// A model as its callers see it, in a process or over the wire.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/tensor.h"

namespace runnel {

// What the first axis of a pipeline's output counts. The numbers are those of the wire API.
enum class Content : uint8_t {
  kTensor,  // It is not a pipeline's output.
  kRows,
  kAudio,   // Samples at the stream's rate, in the chunk's encoding.
  kEvents,  // Bytes of UTF-8: a JSON object and a line feed for each event.
};

struct TensorInfo {
  std::string name;
  DataType type = DataType::kFloat32;
  // For one chunk or window; kAnySize where chunks may differ.
  Shape shape;
  std::optional<int> time_axis;
  bool unused = false;
  // Not zero for a framed input, which takes [samples] or [samples, channels] of any length.
  int64_t window = 0;
  int64_t channels = 0;
  // Samples for each result of a framed input or an overlapped output.
  int64_t hop = 0;
  Content content = Content::kTensor;
  // Samples of input, at the model's rate, for each row of Content::kRows.
  int64_t period = 0;
};

struct StageInfo {
  std::string name;
  // Its key in the pipeline's file, such as "stft".
  std::string kind;
  // What it reads and gives, as a phrase for users.
  std::string detail;
};

struct ModelDescription {
  std::string name;
  int64_t version = 0;
  std::string fingerprint;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> state;
  std::string state_summary;
  int64_t sample_rate = 0;
  // The model takes audio in int16's range, so floats must come in that range too.
  bool unscaled = false;
  // Empty unless it is a pipeline.
  std::vector<StageInfo> stages;
  // The most that a pipeline's output lags its input by, in samples.
  int64_t delay = 0;

  bool is_pipeline() const { return !stages.empty(); }
};

struct ServedModel;
ModelDescription DescriptionOf(const ServedModel& model);

}  // namespace runnel

// A model or a pipeline as streams see it: named, versioned, and with its framing.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model.h"
#include "engine/wording.h"
#include "pipeline/on_update.h"
#include "pipeline/origin.h"
#include "pipeline/triton_settings.h"

namespace runnel {

struct StageGraph;

struct Frame {
  int64_t window = 0;
  int64_t hop = 0;

  bool operator==(const Frame&) const = default;
};

// All that a user may say about a served model.
struct ModelSettings {
  ModelOptions model;
  // By input name. Framed inputs share one hop.
  std::map<std::string, Frame> frames;
  // Output name to hop.
  std::map<std::string, int64_t> overlap_add;
  // Zero takes the rate from a pinned input or the file, if either has one.
  int64_t sample_rate = 0;
  // The model takes audio in int16's range, not in [-1, 1).
  bool unscaled = false;
  // The built-in pipeline to serve the file or folder in. Empty for none.
  std::string recipe;
  // "STAGE.KEY" to a value in YAML, which replaces that of the recipe or the pipeline's file.
  std::map<std::string, std::string> stage_settings;
  // For streams that come from other weights. Unset restarts them.
  std::optional<OnUpdate> on_update;
  TritonSettings triton;
  // How messages about the model name these settings.
  Wording wording = AsFields;

  bool operator==(const ModelSettings&) const = default;
};

struct FramedInput {
  // Index in ModelInfo::inputs.
  size_t input = 0;
  Frame frame;
  // Of one window, and its axis that counts samples.
  Shape shape;
  size_t axis = 0;
  // Values in one sample: the product of the other axes.
  int64_t channels = 1;
};

struct OverlappedOutput {
  // Index in ModelInfo::outputs.
  size_t output = 0;
  // Samples that the model gives for each run, and samples returned.
  int64_t block = 0;
  int64_t hop = 0;
  // The output's shape, with `hop` in place of `block`.
  Shape shape;
};

// Shared as a pointer to const, and then safe to use from any thread. Streams keep their model
// alive, so they finish on the version that they began with.
struct ServedModel {
  std::string name;
  int64_t version = 1;
  // Null for a pipeline, whose models are in its stages.
  std::shared_ptr<const Model> model;
  // Framing and overlap-add are stages too. Null for a model that has neither.
  std::shared_ptr<const StageGraph> stages;
  // A pipeline has one, of a sample.
  std::vector<FramedInput> framed_inputs;
  std::vector<OverlappedOutput> overlapped_outputs;
  // Zero if it has none.
  int64_t sample_rate = 0;
  bool unscaled = false;
  std::optional<OnUpdate> on_update;
  Wording wording = AsFields;
  TritonSettings triton;
  // The engine's fingerprints together with the framing and the scale.
  std::string fingerprint;
  std::vector<std::string> former_fingerprints;
  // For its checkpoints, and the same as bytes.
  Origin origin;
  std::string written_origin;
  // As ModelInfo::unsettled_shape, once framing has had its say. A server must refuse such a model.
  std::string unsettled_shape;

  const ModelInfo& info() const;
  bool is_pipeline() const { return model == nullptr; }
  bool framed() const { return !framed_inputs.empty(); }
  // Whether it has that fingerprint, or had it in an earlier release.
  bool HasFingerprint(std::string_view candidate) const;
  // Whether a chunk's results depend on the chunks before it. Random draws do not count.
  bool remembers() const;
  // Null for a tensor that is passed as it is.
  const FramedInput* FindFramed(size_t input) const;
  const OverlappedOutput* FindOverlapped(size_t output) const;
};

// `path` is an ONNX file or a pipeline's, or with a recipe whatever that takes.
absl::StatusOr<std::shared_ptr<const ServedModel>> LoadServedModel(std::string name,
                                                                   int64_t version,
                                                                   const std::string& path,
                                                                   const ModelSettings& settings);

// Why every layer of `model` runs in float32 although `precision` was asked for. Empty if some do
// not.
std::string WhyNotNarrowed(const ServedModel& model, Precision precision);

// Compiles and runs an example chunk, so that the first stream does not wait for that.
absl::Status WarmUp(const ServedModel& model);

}  // namespace runnel

// The simplest pipeline: one model, with windows cut before it and blocks added up after it.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <vector>

#include "pipeline/served_model.h"

namespace runnel {

// Random draws are no history.
inline bool CarriesHistory(const ModelInfo& info) {
  return std::ssize(info.state) > (info.draws_random ? 1 : 0);
}

// Sets the model's framed inputs, overlapped outputs and stages.
absl::Status ResolveFraming(const ModelSettings& settings, ServedModel& model);
bool FramingSettlesShapes(const ServedModel& model);

// Inputs of the shapes that streams will bring.
std::vector<Tensor> ExampleChunk(const ServedModel& model);
absl::StatusOr<std::shared_ptr<const ChunkPlan>> PlanFor(const Model& model,
                                                         std::span<const Tensor> inputs);

}  // namespace runnel

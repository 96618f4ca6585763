// What `runnel inspect` says of a model, which is also how one prints in Python.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/description.h"
#include "pipeline/profile.h"
#include "pipeline/served_model.h"

namespace runnel {

struct Report {
  const ServedModel& model;
  int streams = 1;
  bool timed = false;
  std::vector<std::string> explanation;
  // The chunk that the steps are for.
  std::vector<Tensor> example;
  // None where only the user can say what a chunk is.
  std::vector<StepInfo> steps;
  // For a pipeline, in place of those two.
  std::vector<StageProfile> stages;

  int64_t state_bytes() const { return model.info().state_size * int64_t{sizeof(float)}; }
};

// With the steps for a batch of `streams`, and no explanation.
absl::StatusOr<Report> ReportOn(const ServedModel& model, int streams = 1, bool timed = false);

// For the output of a pipeline.
const char* ContentName(Content content);
std::string ReportText(const Report& report);
// "input [1,576], sr = 16000"
std::string ExampleText(const Report& report);
std::string ExplanationText(const std::vector<std::string>& lines);

}  // namespace runnel

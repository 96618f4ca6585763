// A model that the command loads itself: its flags, and its description.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "cli/flags/flag.h"
#include "cli/inputs/input_files.h"
#include "pipeline/description.h"
#include "pipeline/served_model.h"
#include "pipeline/settings/setting.h"

namespace runnel {

class LocalModel {
 public:
  // MODEL and the model flags, which write into this object.
  std::vector<Flag> Flags();

  ModelSettings settings() const;
  absl::StatusOr<std::shared_ptr<const ServedModel>> Load(const ModelSettings& settings) const;
  // Lets `inputs`, which are loaded, say what a chunk is.
  absl::StatusOr<std::shared_ptr<const ServedModel>> LoadFor(const InputFiles& inputs,
                                                             ModelSettings settings) const;
  // See ExplainModel. Empty if there is no such model.
  std::vector<std::string> Explain() const;

 private:
  std::string path_;
  Assignments<ModelSettings> given_;
};

// Its description, with no input's batch left free for the rows of a file to go along.
ModelDescription WithBatchOfOne(const ServedModel& model);

}  // namespace runnel

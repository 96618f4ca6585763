// A model that the command loads itself: its flags, and its description.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "cli/flags/flag.h"
#include "cli/inputs/input_files.h"
#include "client/cpp/client.h"
#include "config/setting.h"
#include "server/streams/served_model.h"

namespace runnel {

class LocalModel {
 public:
  // MODEL and the model flags, which write into this object.
  std::vector<Flag> Flags();

  ModelSettings settings() const { return Applied(given_); }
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

// As a server would describe it, but with a batch of one.
client::ModelDescription Describe(const ServedModel& model);

}  // namespace runnel

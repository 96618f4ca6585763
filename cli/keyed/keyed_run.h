// `runnel run --key`: takes a table of many devices through a model, as a stream for each.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <string>
#include <vector>

#include "cli/flags/flag.h"
#include "cli/inputs/input_files.h"
#include "cli/outputs/output_files.h"
#include "config/server_settings.h"
#include "formats/table.h"
#include "pipeline/served_model.h"
#include "pipeline/settings/setting.h"

namespace runnel {

class KeyedRun {
 public:
  // The flags write into this object.
  std::vector<Flag> Flags();

  // Whether any of them was given.
  bool wanted() const;
  absl::Status CheckFlags(const InputFiles& inputs, const OutputFiles& outputs) const;
  // `inputs` are not loaded.
  absl::Status Run(const ServedModel& model, const InputFiles& inputs, const OutputFiles& outputs,
                   uint64_t seed) const;

 private:
  LabelColumns labels_;
  Assignments<ServerSettings> store_;
  std::string caller_;
};

}  // namespace runnel

// The few chunks that a load test sends round and round.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "cli/inputs/input_files.h"
#include "client/cpp/client.h"

namespace runnel {

struct OwnedInput {
  std::string name;
  Tensor tensor;
};
using OwnedChunk = std::vector<OwnedInput>;

struct LoadInput {
  std::vector<OwnedChunk> chunks;
  // Zero if the files state none.
  int sample_rate = 0;
};

// The first chunks of the files' first stream. With no files, quiet noise.
absl::StatusOr<LoadInput> LoadChunks(InputFiles& files, const ModelDescription& model);

// Valid while `chunks` live.
std::vector<client::Inputs> ViewsOf(const std::vector<OwnedChunk>& chunks);

}  // namespace runnel

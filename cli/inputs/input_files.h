// The files that `--input` names, and the flags that say how to read them.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/flags/flag.h"
#include "cli/inputs/recording.h"

namespace runnel {

class InputFiles {
 public:
  // The flags write into this object.
  std::vector<Flag> Flags();

  // Reads the arrays and tables. Comes before the calls below.
  absl::Status Load();
  // The whole shape of each array, for ModelOptions::example_shapes.
  std::map<std::string, Shape> ArrayShapes() const;
  // Starts at the first chunk each time, unless an input is live.
  absl::StatusOr<Recording> Open(const ModelDescription& model) const;

  bool empty() const { return files_.empty(); }
  // Zero unless `--chunk` was given.
  int chunk_rows() const { return cut_.rows; }
  // Whether one is standard input.
  bool live() const;
  // Whether all are .npy files, which say what a chunk is.
  bool all_arrays() const;

 private:
  enum class Kind : uint8_t { kArray, kTable, kAudio };
  struct File {
    std::string input;
    std::string path;
    Kind kind = Kind::kAudio;
    Array contents;
  };

  absl::Status Add(const std::string& assignment);
  FeedOrError OpenFeed(const File& file, const TensorInfo& input,
                       const ModelDescription& model) const;
  absl::StatusOr<AudioReader> OpenAudio(const File& file, const TensorInfo& input,
                                        const ModelDescription& model) const;

  std::vector<File> files_;
  std::vector<std::string> columns_;
  std::optional<RawFormat> raw_;
  int raw_channels_ = 1;
  // Zero unless `--input-rate` was given.
  int stated_rate_ = 0;
  CutOptions cut_;
};

}  // namespace runnel

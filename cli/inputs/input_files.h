// The files that `--input` names, and the flags that say how to read them.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/flags/flag.h"
#include "cli/inputs/folder.h"
#include "cli/inputs/recording.h"

namespace runnel {

class InputFiles {
 public:
  // The flags write into this object.
  std::vector<Flag> Flags();

  // Reads the arrays and tables, and lists folders. Comes before the calls below.
  absl::Status Load();
  // The whole shape of each array, for ModelOptions::example_shapes.
  std::map<std::string, Shape> ArrayShapes() const;
  // Fails unless the inputs given are the model's.
  absl::Status CheckNames(const ModelDescription& model) const;
  // Starts at the first chunk each time, unless an input is live. `index` is that in folder().
  absl::StatusOr<Recording> Open(const ModelDescription& model, size_t index = 0) const;
  // The files of the first input that is a folder, if one is. Any other folder has their like by
  // name, and an input that is a file goes with each.
  const std::vector<FolderEntry>& folder() const { return folder_; }

  // The length of a pipeline's chunks, unless `--chunk` gives it. By default a second for files, so
  // that they run fast, and 20 ms for live audio.
  void set_piece_seconds(double seconds) { piece_seconds_ = seconds; }
  int64_t PieceSamples(int64_t sample_rate) const;

  bool empty() const { return files_.empty(); }
  // The input's name and the path, if just one was given.
  std::optional<std::pair<std::string, std::string>> lone_file() const {
    if (files_.size() != 1) return std::nullopt;
    return std::pair(files_[0].input, files_[0].path);
  }
  const std::vector<std::string>& columns() const { return columns_; }
  const CutOptions& cut() const { return cut_; }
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
    // For a folder, its files by name. `kind` and `contents` are then those of the first.
    std::map<std::string, std::string> members;
  };

  static Kind KindOf(const std::string& path);
  absl::Status Read(File& file) const;
  absl::Status List(File& folder);
  absl::StatusOr<File> Member(const File& file, size_t index) const;
  absl::Status Add(const std::string& assignment);
  FeedOrError OpenFeed(const File& file, const TensorInfo& input,
                       const ModelDescription& model) const;
  CutOptions CutFor(const TensorInfo& input, const ModelDescription& model, int rate) const;
  absl::StatusOr<AudioReader> OpenAudio(const File& file, const TensorInfo& input,
                                        const ModelDescription& model) const;

  std::vector<File> files_;
  std::vector<FolderEntry> folder_;
  std::optional<double> piece_seconds_;
  std::vector<std::string> columns_;
  std::optional<RawFormat> raw_;
  int raw_channels_ = 1;
  // Zero unless `--input-rate` was given.
  int stated_rate_ = 0;
  CutOptions cut_;
};

}  // namespace runnel

// Where results go.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/inputs/folder.h"
#include "client/cpp/client.h"

namespace runnel {

// What a service says of a result, besides its values.
struct Provenance {
  // Names the outputs. Null means the model for which the sink was made.
  const ModelDescription* model = nullptr;
  client::Update update = client::Update::kNone;
};

// What one run of the model gave one stream.
struct ChunkResult {
  int64_t stream = 0;
  // Counts the stream's chunks, or its windows if it is framed.
  int64_t chunk = 0;
  int64_t position = 0;
  std::span<const TensorView> outputs;
  Provenance provenance;
};

class Sink {
 public:
  virtual ~Sink() = default;

  // Each stream's results come in order. Different streams' may come from different threads.
  virtual absl::Status Write(const ChunkResult& result) = 0;
  // Called after the last result, of which there was at least one.
  virtual absl::Status Finish() = 0;
};

using Sinks = std::vector<std::unique_ptr<Sink>>;

// Which of a command's recordings the results are of.
struct Source {
  // Among those of all recordings.
  int64_t first_stream = 0;
  // Set if it is one of a folder's.
  std::optional<FolderEntry> file;
};

// One output of a model, and the file that it goes to.
struct OutputFile {
  size_t index = 0;
  TensorInfo info;
  // Its name, made safe for a file or a column.
  std::string stem;
  std::string path;
};

// With `prompt`, each line is flushed as it is printed.
std::unique_ptr<Sink> NewJsonSink(const ModelDescription& model, const Source& source, bool prompt);
// Unset `streams` is one, with no axis for it. Several must each have `results` results;
// if that is zero, they are held until the end. A pipeline's are joined along their first axis.
std::unique_ptr<Sink> NewNpySink(OutputFile file, std::optional<int64_t> streams, int64_t results);
// For one stream. Joins its results along their time axis, into one chunk.
std::unique_ptr<Sink> NewJoinedNpySink(OutputFile file);
// Rows start with their time if `row_seconds` is not zero, and else with their number.
std::unique_ptr<Sink> NewCsvSink(OutputFile file, int64_t streams, double row_seconds = 0);
// Makes several files, whose endings it adds to the path.
std::unique_ptr<Sink> NewEventSink(OutputFile file, int64_t streams);
// For one stream.
// The floats of an `unscaled` model are in int16's range.
std::unique_ptr<Sink> NewWavSink(OutputFile file, int sample_rate, bool unscaled);
// Writes to all of `files`. Unless they are finished, it removes their folder if that is empty.
std::unique_ptr<Sink> NewFolderSink(std::string folder, Sinks files);

}  // namespace runnel

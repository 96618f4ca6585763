// The recordings that a command takes through a model: one, or each file of a folder.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "cli/common/progress.h"
#include "cli/inputs/input_files.h"
#include "cli/outputs/results.h"

namespace runnel {

// One recording on its way.
struct FileJob {
  const Recording recording;
  const Source source;
  Results results;
  // Over all of its streams.
  std::atomic<int64_t> chunks_done = 0;
};

// Safe to use from any thread. A file of a folder that fails is reported on standard error, and
// stops no other.
class Jobs {
 public:
  struct Options {
    // Goes in front of messages.
    std::string command;
    // For the results of the model given, which is that of the job's streams.
    std::function<absl::StatusOr<Sinks>(const ModelDescription&, const FeedFacts&, const Source&)>
        open_sinks;
    // Whether those write to standard output.
    bool prints = false;
    // Whether to say which rows filled no chunk.
    bool notes = true;
  };

  // `inputs` are loaded, and must outlive it, as it must its jobs.
  Jobs(const InputFiles& inputs, ModelDescription model, Options options);

  const ModelDescription& model() const { return model_; }
  bool live() const { return inputs_.live(); }
  // Each file of a folder counts as one.
  int64_t streams() const { return streams_; }

  // Null once there are no more. A job's files are completed when its last holder lets go.
  std::shared_ptr<FileJob> Next();
  // Opens the job's sinks, or fails it. Comes before its first result.
  void Begin(FileJob& job, const ModelDescription& model) const;
  void CountChunks(FileJob& job, int64_t chunks);
  // Once all jobs have gone.
  absl::Status Finish();

 private:
  std::shared_ptr<FileJob> Open(size_t index);
  void Complete(FileJob& job);
  void Report(const Source& source, const absl::Status& error);
  void Say(const std::string& line);

  const InputFiles& inputs_;
  const ModelDescription model_;
  const Options options_;
  int64_t streams_ = 0;
  std::optional<Progress> progress_;
  // Also keeps threads from opening files at once, since libsndfile's error for that is global.
  std::recursive_mutex mutex_;
  size_t next_ = 0;
  int64_t failures_ = 0;
  absl::Status error_;
  // The only job, until it is taken. Last, since completing it uses the rest.
  std::shared_ptr<FileJob> lone_;
};

}  // namespace runnel

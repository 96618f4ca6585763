// The flags that say where results go, and in what format.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/flags/flag.h"
#include "cli/inputs/feed.h"
#include "cli/outputs/sink.h"

namespace runnel {

// One '_' for each character outside A-Za-z0-9_.-
std::string FileStem(const std::string& name);

class OutputFiles {
 public:
  // The flags write into this object.
  std::vector<Flag> Flags();

  // With `prompt`, printed results are not held in a buffer.
  absl::StatusOr<Sinks> Open(const ModelDescription& model, const FeedFacts& input,
                             const Source& source, bool prompt) const;
  bool prints() const { return folder_.empty(); }
  const std::string& folder() const { return folder_; }
  bool may_be_csv() const { return !format_ || (format_ == Format::kCsv && !prints()); }

 private:
  enum class Format : uint8_t { kNpy, kCsv, kWav };

  absl::Status AddSinks(const ModelDescription& model, const FeedFacts& input,
                        const std::string& folder, Sinks& sinks) const;
  absl::StatusOr<std::unique_ptr<Sink>> OpenSink(OutputFile file, const FeedFacts& input,
                                                 const ModelDescription& model) const;

  void AddPipelineSinks(OutputFile file, const FeedFacts& input, const ModelDescription& model,
                        Sinks& sinks) const;

  std::string folder_;
  std::optional<Format> format_;
};

}  // namespace runnel

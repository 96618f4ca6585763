// All the inputs of a model, read in step.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "cli/inputs/feed.h"

namespace runnel {

// Has the thread rules of a Feed.
class Recording {
 public:
  struct Track {
    std::string input;
    std::string path;
    bool framed = false;
    std::unique_ptr<Feed> feed;
  };

  // Fails unless the tracks, of which there is at least one, agree on what they can know ahead.
  static absl::StatusOr<Recording> Of(std::vector<Track> tracks, bool pad);

  // Sets one slice for each track. Returns false, and leaves them as they were, past the end.
  absl::StatusOr<bool> Read(int64_t chunk, std::vector<Slice>& slices) const;
  // Lines for the user, about the rows at the end that filled no chunk.
  std::vector<std::string> Notes() const;

  const std::vector<Track>& tracks() const { return tracks_; }
  const FeedFacts& facts() const { return facts_; }
  // Whether the streams must be asked to complete their last hop.
  bool pads_last_hop() const { return pads_last_hop_; }

 private:
  std::vector<Track> tracks_;
  FeedFacts facts_;
  bool pads_last_hop_ = false;
};

}  // namespace runnel

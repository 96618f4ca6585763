#include "cli/inputs/recording.h"

#include <absl/strings/str_cat.h>

#include "formats/file.h"

namespace runnel {

absl::StatusOr<Recording> Recording::Of(std::vector<Track> tracks, bool pad) {
  Recording recording;
  FeedFacts& all = recording.facts_;
  all = tracks[0].feed->facts();
  for (const Track& track : tracks) {
    const FeedFacts& facts = track.feed->facts();
    const auto differ = [&](int64_t first, int64_t second, const char* what) {
      return absl::InvalidArgumentError(absl::StrCat(tracks[0].path, " has ", first, " ", what,
                                                     ", but ", track.path, " has ", second));
    };
    if (facts.streams != all.streams) return differ(all.streams, facts.streams, "streams");
    if (facts.chunks && all.chunks && facts.chunks != all.chunks) {
      return differ(*all.chunks, *facts.chunks, "chunks");
    }
    if (all.sample_rate == 0) all.sample_rate = facts.sample_rate;
    if (facts.sample_rate != 0 && facts.sample_rate != all.sample_rate) {
      return differ(all.sample_rate, facts.sample_rate, "samples a second");
    }
    all.has_stream_axis = all.has_stream_axis || facts.has_stream_axis;
    all.cuts_time = all.cuts_time || facts.cuts_time;
    if (track.framed) {
      all.results = facts.results;
      recording.pads_last_hop_ = pad;
    }
  }
  recording.tracks_ = std::move(tracks);
  return recording;
}

absl::StatusOr<bool> Recording::Read(int64_t chunk, std::vector<Slice>& slices) const {
  slices.resize(tracks_.size());
  bool more = true;
  for (size_t i = 0; i < tracks_.size(); ++i) {
    const absl::StatusOr<bool> read = tracks_[i].feed->Read(chunk, slices[i]);
    if (!read.ok()) return About(absl::StrCat(tracks_[i].path, ", chunk ", chunk), read.status());
    if (i > 0 && *read != more) {
      return absl::InvalidArgumentError(absl::StrCat(tracks_[more ? i : 0].path, " ends after ",
                                                     chunk, " chunks, before the other inputs do"));
    }
    more = *read;
  }
  return more;
}

std::vector<std::string> Recording::Notes() const {
  std::vector<std::string> notes;
  for (const Track& track : tracks_) {
    if (track.feed->rows_left_out() == 0) continue;
    notes.push_back(
        absl::StrCat("the last ", track.feed->rows_left_out(), " rows or samples of '", track.input,
                     "' fill no whole chunk and were left out; --pad fills it with zeros"));
  }
  return notes;
}

}  // namespace runnel

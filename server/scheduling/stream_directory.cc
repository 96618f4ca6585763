#include "server/scheduling/stream_directory.h"

#include <algorithm>
#include <string_view>

#include "pipeline/shown_text.h"
#include "server/scheduling/dispatcher.h"
#include "server/scheduling/stream.h"

namespace runnel {
namespace {

constexpr int kStreamsInSlice = 128;

bool IsNamedBy(const StreamFilter& filter, const Listing& listing) {
  return (filter.model.empty() || filter.model == listing.model) &&
         listing.label.find(filter.part_of_label) != std::string::npos &&
         (!filter.takes_caller || filter.takes_caller(listing.caller));
}

// A server that sheds no load still has streams that lag.
Clock::duration LeastLag(const Limits& limits) {
  return limits.overload_wait.count() > 0 ? limits.overload_wait : Limits().overload_wait;
}

}  // namespace

void StreamDirectory::Add(const std::shared_ptr<Stream>& stream) {
  const Clock::time_point now = dispatcher_.options().now();
  const std::lock_guard lock(mutex_);
  stream->listing.opened = last_opened_ = std::max(now, last_opened_ + Clock::duration(1));
  streams_.emplace_hint(streams_.end(), last_opened_, stream);
}

void StreamDirectory::Remove(const Stream& stream) {
  const std::lock_guard lock(mutex_);
  streams_.erase(stream.listing.opened);
}

void StreamDirectory::NoteFailure(Stream& stream, const absl::Status& error, uint64_t sequence,
                                  uint64_t expected) {
  if (absl::IsCancelled(error)) return;
  Listing& listing = stream.listing;
  std::unique_lock lock(mutex_);
  const bool first = listing.failures == nullptr;
  if (!first && sequence > expected && listing.failures->expected == expected) return;
  if (first) listing.failures = std::make_unique<Failures>();
  const std::string_view message(error.message().data(), error.message().size());
  *listing.failures = {.count = listing.failures->count + 1,
                       .error = {error.code(), Clipped(message, kLongestShownError)},
                       .sequence = sequence,
                       .expected = expected,
                       .time = dispatcher_.options().now()};
  lock.unlock();
  if (!first) return;
  incidents_.Add(IncidentKind::kFirstFailure,
                 {listing.model, listing.label, listing.caller, listing.Position()}, error);
}

std::optional<StreamDirectory::Slice> StreamDirectory::NextSlice(const StreamFilter& filter,
                                                                 Clock::time_point& after) {
  Slice slice;
  slice.reserve(kStreamsInSlice);
  std::unique_lock lock(mutex_);
  auto next = streams_.upper_bound(after);
  if (next == streams_.end()) return std::nullopt;
  for (int seen = 0; seen < kStreamsInSlice && next != streams_.end(); ++seen, ++next) {
    after = next->first;
    if (!filter.failing || next->second->listing.failures != nullptr) slice.push_back(next->second);
  }
  lock.unlock();
  std::erase_if(slice, [&](const auto& stream) { return !IsNamedBy(filter, stream->listing); });
  return slice;
}

StreamStatus StreamDirectory::StatusOf(Listing& listing, const Backlog& backlog) {
  StreamStatus status{.model = listing.model,
                      .version = listing.version,
                      .label = listing.label,
                      .caller = listing.caller,
                      .opened = listing.opened,
                      .position = listing.Position(),
                      .backlog = backlog};
  const std::lock_guard lock(mutex_);
  if (listing.failures != nullptr) status.failures = *listing.failures;
  return status;
}

StreamPage StreamDirectory::List(const StreamFilter& filter, Clock::time_point after, size_t most) {
  const std::lock_guard turn(list_mutex_);
  const Clock::duration least_lag = LeastLag(dispatcher_.options().limits);
  StreamPage page;
  while (const std::optional<Slice> slice = NextSlice(filter, after)) {
    if (slice->empty()) continue;
    const std::vector<Backlog> backlogs = dispatcher_.BacklogsOf(*slice);
    for (size_t i = 0; i < slice->size(); ++i) {
      if (filter.lagging && backlogs[i].lag < least_lag) continue;
      if (page.streams.size() == most) {
        // One that was listed, so that it tells nothing of the streams that were not.
        page.last = page.streams.back().opened;
        return page;
      }
      page.streams.push_back(StatusOf((*slice)[i]->listing, backlogs[i]));
    }
  }
  return page;
}

}  // namespace runnel

#include "server/native/list_streams.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <chrono>

#include "pipeline/label.h"
#include "server/callers/names.h"
#include "server/scheduling/stream_directory.h"

namespace runnel {
namespace {

// At most about 1.5 MB.
constexpr uint32_t kLargestStreamPage = 1000;

bool IsOperator(const std::string& caller, std::span<const std::string> operators) {
  const std::vector<std::string> names = NamesOfCaller(caller);
  return std::ranges::find_first_of(names, operators) != names.end();
}

double InSeconds(Clock::duration time) {
  return std::max(std::chrono::duration<double>(time).count(), 0.0);
}

void WriteStatus(const StreamStatus& stream, Clock::time_point now, v1::StreamStatus& out) {
  out.set_model(stream.model);
  out.set_version(stream.version);
  out.set_label(stream.label);
  out.set_caller(ShownCaller(stream.caller));
  out.set_age_seconds(InSeconds(now - stream.opened));
  out.set_idle_seconds(InSeconds(stream.backlog.idle));
  out.set_position(stream.position);
  out.set_queued(stream.backlog.queued);
  out.set_lag_seconds(InSeconds(stream.backlog.lag));
  const Failures& failures = stream.failures;
  if (failures.count == 0) return;
  out.set_failures(failures.count);
  out.mutable_last_error()->set_sequence(failures.sequence);
  out.mutable_last_error()->set_code(failures.error.raw_code());
  out.mutable_last_error()->set_message(std::string(failures.error.message()));
  out.set_last_error_age_seconds(InSeconds(now - failures.time));
}

}  // namespace

absl::Status ServeListStreams(const v1::ListStreamsRequest& request, const std::string& caller,
                              std::span<const std::string> operators, Scheduler& scheduler,
                              v1::ListStreamsResponse& response) {
  Clock::rep after = Clock::duration::min().count();
  if (!request.page_token().empty() && !absl::SimpleAtoi(request.page_token(), &after)) {
    return absl::InvalidArgumentError("page_token is not one that this server gave");
  }
  if (absl::Status status = CheckLabel(request.label()); !status.ok()) return status;

  const bool sees_all = IsOperator(caller, operators);
  absl::flat_hash_map<std::string, bool> wanted;
  const auto takes_caller = [&](const std::string& owner) {
    if (!sees_all && owner != caller) return false;
    if (request.caller().empty()) return true;
    const auto [entry, is_new] = wanted.try_emplace(owner);
    if (is_new) {
      entry->second =
          CallerGoesBy(owner, request.caller()) || ShownCaller(owner) == request.caller();
    }
    return entry->second;
  };
  const uint32_t size = std::min(request.page_size(), kLargestStreamPage);
  const StreamPage page = scheduler.directory().List({.model = request.model(),
                                                      .part_of_label = request.label(),
                                                      .takes_caller = takes_caller,
                                                      .failing = request.failing(),
                                                      .lagging = request.lagging()},
                                                     Clock::time_point(Clock::duration(after)),
                                                     size > 0 ? size : kLargestStreamPage);
  const Clock::time_point now = Clock::now();
  for (const StreamStatus& stream : page.streams) WriteStatus(stream, now, *response.add_streams());
  if (page.last) response.set_next_page_token(absl::StrCat(page.last->time_since_epoch().count()));
  return absl::OkStatus();
}

}  // namespace runnel

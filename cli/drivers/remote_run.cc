#include "cli/drivers/remote_run.h"

#include <algorithm>
#include <chrono>
#include <list>
#include <thread>
#include <utility>

#include "cli/drivers/remote_job.h"

namespace runnel {
namespace {

// Over all streams. Enough to keep a server's batches full.
constexpr int64_t kChunksAhead = 4096;
// Flat out, a pipeline's chunks are long.
constexpr int kLongChunksAhead = 4;

int ChunksAhead(const Jobs& jobs, const RemotePlan& plan) {
  if (jobs.model().is_pipeline() && plan.rate == 0) return kLongChunksAhead;
  return static_cast<int>(
      std::clamp<int64_t>(kChunksAhead / std::max<int64_t>(jobs.streams(), 1), 8, 256));
}

}  // namespace

absl::Status RunRemotely(const client::Client& client, client::StreamOptions options, Jobs& jobs,
                         const RemotePlan& plan) {
  // Flat out, any server is as busy as it can be.
  options.allow_handback = plan.rate > 0;
  options.max_ahead = ChunksAhead(jobs, plan);
  std::list<RemoteJob> sending;
  std::list<RemoteJob> closing;
  absl::Status unusable;
  std::chrono::steady_clock::time_point start;
  for (int64_t round = 0; round == 0 || !sending.empty() || !closing.empty(); ++round) {
    while (unusable.ok() && std::ssize(sending) < plan.files) {
      std::shared_ptr<FileJob> job = jobs.Next();
      if (job == nullptr) break;
      const absl::Status opened =
          sending.emplace_back(jobs, std::move(job)).Open(client, options, plan.to_files);
      // Each further file would wait for a server as long.
      if (absl::IsUnavailable(opened) || absl::IsNotFound(opened)) unusable = opened;
    }
    // They have had a round to finish in, so the others seldom wait for this.
    for (; !closing.empty(); closing.pop_front()) closing.front().Close();
    for (auto job = sending.begin(); job != sending.end();) {
      if (const auto each = job++; !each->Read()) closing.splice(closing.end(), sending, each);
    }
    if (round == 0) start = std::chrono::steady_clock::now();
    if (plan.rate > 0 && !sending.empty()) {
      std::this_thread::sleep_until(
          start + std::chrono::duration<double>(static_cast<double>(round) / plan.rate));
    }
    client.SendTogether([&] { std::ranges::for_each(sending, &RemoteJob::Send); });
  }
  return unusable;
}

}  // namespace runnel

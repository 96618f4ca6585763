#include "cli/drivers/load_run.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <mutex>
#include <thread>

#include "cli/common/progress.h"
#include "cli/common/remote_model.h"

namespace runnel {
namespace {

using Clock = std::chrono::steady_clock;

// Bounds the memory that a stalled service costs. Past it a stream falls behind, and it alone:
// a sender that waited for one that was handed back would starve the rest, and then flood them.
constexpr int kMostUnanswered = 256;

struct Timeline {
  Clock::time_point start;
  Clock::time_point measure_from;
  Clock::time_point end;
};

// The streams of one client. They take turns evenly: chunk `n` of the client belongs to stream
// `n % streams`.
class Sender {
 public:
  // `phase`, from 0 to 1, keeps clients from sending at the same instants.
  Sender(const client::Client& client, std::span<const client::Inputs> chunks, const LoadPlan& plan,
         int streams, double phase)
      : client_(client), chunks_(chunks), plan_(plan), phase_(phase), lanes_(streams) {}

  absl::Status Open(client::StreamOptions options, int64_t first_stream) {
    first_stream_ = first_stream;
    options.allow_handback = plan_.rate > 0;
    options.max_ahead = std::max(plan_.ahead, kMostUnanswered);
    std::vector<client::StreamOptions> all(lanes_.size(), options);
    for (size_t i = 0; i < all.size(); ++i) {
      all[i].on_result = [this, i](const auto& answer) { OnAnswer(i, answer); };
    }
    absl::StatusOr<std::vector<client::Stream>> streams = client_.OpenAll(all);
    if (!streams.ok()) return streams.status();
    streams_ = *std::move(streams);
    return absl::OkStatus();
  }

  void Run(const Timeline& timeline) {
    {
      const std::lock_guard lock(mutex_);
      timeline_ = timeline;
    }
    if (plan_.rate > 0) {
      SendOnSchedule();
    } else {
      Prime();
    }
    std::this_thread::sleep_until(timeline_.end);
    for (client::Stream& stream : streams_) stream.StartClose(/*pad=*/false);
    // An error that ended a stream has been counted by OnAnswer.
    for (client::Stream& stream : streams_) stream.Close().IgnoreError();
  }

  void AddTo(LoadReport& total) const {
    total.chunks += report_.chunks;
    total.chunks_in_all += report_.chunks_in_all;
    total.latencies.Merge(report_.latencies);
    total.kept_latencies.Merge(report_.kept_latencies);
    total.unsent += report_.unsent;
    total.updates += report_.updates;
    total.errors += report_.errors;
    total.first_error.Update(report_.first_error);
  }

 private:
  struct Lane {
    int64_t sent = 0;
    std::atomic<int64_t> answered = 0;
    // Flat out, when the chunks under way were sent.
    std::deque<Clock::time_point> sent_at;
  };

  Clock::time_point DueAt(int64_t n) const {
    const std::chrono::duration<double> offset((static_cast<double>(n) + phase_) /
                                               (plan_.rate * static_cast<double>(lanes_.size())));
    return offset < timeline_.end - timeline_.start
               ? timeline_.start + std::chrono::duration_cast<Clock::duration>(offset)
               : timeline_.end;
  }

  // Fails for a chunk that is too large, and once the stream has ended or has had one refused.
  absl::Status Send(size_t stream) {
    return streams_[stream].Send(chunks_[(stream + lanes_[stream].sent++) % chunks_.size()]);
  }

  // Chunk `n` of the client, and those before it that its stream had no room for.
  absl::Status SendUpTo(int64_t n) {
    const size_t stream = n % lanes_.size();
    const Lane& lane = lanes_[stream];
    const int64_t end = std::min(n / std::ssize(lanes_) + 1, lane.answered + kMostUnanswered);
    absl::Status status;
    while (status.ok() && lane.sent < end) status = Send(stream);
    return status;
  }

  void SendOnSchedule() {
    int64_t n = 0;
    absl::Status status;
    while (status.ok() && DueAt(n) < timeline_.end && Clock::now() < timeline_.end + kGrace) {
      std::this_thread::sleep_until(DueAt(n));
      const Clock::time_point now = std::min(Clock::now(), timeline_.end - Clock::duration(1));
      const int64_t round_end = n + std::ssize(lanes_);
      client_.SendTogether([&] {
        for (; n < round_end && DueAt(n) <= now; ++n) status.Update(SendUpTo(n));
      });
    }
    const std::lock_guard lock(mutex_);
    report_.first_error.Update(status);
    const std::chrono::duration<double> length = timeline_.end - timeline_.start;
    const double scheduled = length.count() * plan_.rate * static_cast<double>(lanes_.size());
    report_.unsent = DueAt(n) < timeline_.end ? std::llround(std::ceil(scheduled - phase_)) : n;
    for (const Lane& lane : lanes_) report_.unsent -= lane.sent;
  }

  void Prime() {
    const std::lock_guard lock(mutex_);
    client_.SendTogether([this] {
      for (size_t stream = 0; stream < lanes_.size(); ++stream) {
        for (int i = 0; i < plan_.ahead; ++i) {
          lanes_[stream].sent_at.push_back(Clock::now());
          report_.first_error.Update(Send(stream));
        }
      }
    });
  }

  void OnAnswer(size_t stream, const absl::StatusOr<client::Result>& answer) {
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock(mutex_);
    Lane& lane = lanes_[stream];
    const int64_t n = lane.answered++ * std::ssize(lanes_) + static_cast<int64_t>(stream);
    if (answer.ok()) {
      ++report_.chunks_in_all;
      if (now >= timeline_.measure_from && now < timeline_.end) ++report_.chunks;
      if (answer->update != client::Update::kNone) ++report_.updates;
      ReportUpdate("load", first_stream_ + static_cast<int64_t>(stream), *answer);
    } else {
      if (report_.errors++ == 0) report_.first_error = answer.status();
      // A stream goes on after a chunk that is merely late.
      if (!absl::IsDeadlineExceeded(answer.status())) return;
    }
    const Clock::time_point due = plan_.rate > 0 ? DueAt(n) : lane.sent_at.front();
    if (now >= timeline_.measure_from) {
      report_.latencies.Add(now - due);
      if (answer.ok() && streams_[stream].resumes() == 0) report_.kept_latencies.Add(now - due);
    }
    if (plan_.rate > 0) return;
    lane.sent_at.pop_front();
    if (now < timeline_.end && Send(stream).ok()) lane.sent_at.push_back(now);
  }

  // For the last chunks of a sender that woke late.
  static constexpr auto kGrace = std::chrono::seconds(1);

  const client::Client& client_;
  const std::span<const client::Inputs> chunks_;
  const LoadPlan plan_;
  const double phase_;
  int64_t first_stream_ = 0;
  std::mutex mutex_;
  Timeline timeline_;
  std::vector<Lane> lanes_;
  LoadReport report_;
  // Last, so that their callbacks end before the rest goes.
  std::vector<client::Stream> streams_;
};

void ShowProgress(const Timeline& timeline) {
  constexpr auto kTick = std::chrono::seconds(1);
  const int64_t ticks = (timeline.end - timeline.start) / kTick;
  Progress progress("seconds", ticks, /*prints=*/false);
  for (int64_t tick = 1; tick <= ticks; ++tick) {
    std::this_thread::sleep_until(timeline.start + tick * kTick);
    progress.Add(1);
  }
}

}  // namespace

absl::StatusOr<LoadReport> RunLoad(std::span<const client::Client> clients,
                                   const client::StreamOptions& options,
                                   std::span<const client::Inputs> chunks, const LoadPlan& plan) {
  const auto count = static_cast<int>(clients.size());
  std::deque<Sender> senders;
  for (int i = 0, first = 0; i < count; ++i) {
    const int streams = (plan.streams + i) / count;
    senders.emplace_back(clients[i], chunks, plan, streams, static_cast<double>(i) / count);
    if (absl::Status status = senders.back().Open(options, first); !status.ok()) return status;
    first += streams;
  }
  const Clock::time_point start = Clock::now();
  const Timeline timeline = {start, start + plan.warmup, start + plan.warmup + plan.duration};
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (Sender& sender : senders) {
    threads.emplace_back([&] { sender.Run(timeline); });
  }
  ShowProgress(timeline);
  threads.clear();

  LoadReport report;
  for (const Sender& sender : senders) sender.AddTo(report);
  return report;
}

}  // namespace runnel

#include "tests/server/scheduling/overload_simulation.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "pipeline/checkpoint.h"
#include "server/scheduling/load_history.h"
#include "tests/support/stream_models.h"

namespace runnel {
namespace {

constexpr Clock::duration kChunkTime = SenderOptions().period / OverloadSimulation::kCapacity;
// What a call may queue: 70 ms of work, as 16 MiB of Silero's chunks are.
constexpr int64_t kCallChunks = 700;
constexpr int kTurnChunks = 8;
// A prime, so that the oldest streams, too, send evenly over the period.
constexpr int kScatter = 7919;
// The worker stands for this many, so that its batches are short: 16 streams, or 1.6 ms.
constexpr int kShares = 64;
constexpr std::chrono::milliseconds kTimeToStatePace{250};
constexpr std::chrono::milliseconds kBetweenMoves{50};

}  // namespace

void Sender::OnAnswer(Request& request, const Answer& answer) {
  if (&request == &first_checkpoint) return;
  if (answer.status.ok()) {
    worst = std::max(worst, fake_now - DueAt(results++));
    *work += kChunkTime * options.cost;
  } else {
    ++failures;
  }
  --call->queued;
  requests.pop_front();
}

void Sender::OnEnd(const Ending& end) {
  ending = end;
  if (absl::IsResourceExhausted(end.status)) ++hand_backs;
}

std::optional<float> Sender::StatedPace() const {
  const Clock::time_point measured = fake_now - kTimeToStatePace;
  if (!options.states_pace || measured < start + options.replay) return std::nullopt;
  const auto due = static_cast<uint64_t>((measured - start) / options.period);
  return due < options.chunks ? static_cast<float>(Seconds(1) / options.period) : 0;
}

OverloadSimulation::OverloadSimulation(Limits limits)
    : model_(Serve(SummingModel())),
      scheduler_({.limits = limits, .workers = kShares, .now = [] { return fake_now; }}) {}

bool OverloadSimulation::TryOpen(const std::shared_ptr<Sender>& sender,
                                 const std::string& checkpoint) {
  OpenOptions options;
  options.checkpoint = checkpoint;
  options.resumable = sender->options.resumable;
  options.wants_notice = sender->options.wants_notice;
  auto stream = scheduler_.Open(model_, options, sender);
  if (!stream.ok()) return false;
  sender->stream = *std::move(stream);
  sender->sent = sender->results;
  sender->ending.reset();
  if (checkpoint.empty() && sender->options.wants_notice) {
    scheduler_.Submit(*sender->stream, sender->first_checkpoint);
  }
  return true;
}

Senders OverloadSimulation::Open(int count, const SenderOptions& options) {
  const size_t first_call = calls_.size();
  const int calls = std::max(options.calls, 1);
  calls_.resize(first_call + calls, {.most_queued = options.calls > 0 ? kCallChunks : INT64_MAX});
  const bool resumed = options.replay.count() > 0;
  const std::string checkpoint =
      resumed ? WriteCheckpoint(*model_, *NewMemory(*model_, 0, {})) : "";
  Senders opened;
  for (int i = 0; i < count; ++i) {
    const auto sender = std::make_shared<Sender>();
    sender->options = options;
    sender->call = &calls_[first_call + i % calls];
    sender->work = &work_;
    sender->start = fake_now - options.replay + options.period * (i * kScatter % count) / count;
    if (!TryOpen(sender, checkpoint)) continue;
    sender->call->senders.push_back(sender);
    opened.push_back(all_.emplace_back(sender));
  }
  return opened;
}

void OverloadSimulation::Close(const Senders& senders) {
  for (const auto& sender : senders) {
    sender->options.returns = false;
    scheduler_.Cancel(*sender->stream);
  }
}

absl::Status OverloadSimulation::Refusal() {
  const auto stream = scheduler_.Open(model_, {}, std::make_shared<Sender>());
  if (stream.ok()) scheduler_.Close(**stream);
  return stream.status();
}

// Streams take turns, as in the client libraries.
void OverloadSimulation::Send(SimulatedCall& call) {
  for (size_t quiet = 0; quiet < call.senders.size(); ++quiet) {
    if (call.queued >= call.most_queued) {
      ++statistics().reads_put_off;
      return;
    }
    Sender& sender = *call.senders[call.next];
    call.next = (call.next + 1) % call.senders.size();
    for (int i = 0; i < kTurnChunks && sender.CanSend(); ++i) {
      Request& request = sender.requests.emplace_back(
          Request{.inputs = {{"x", chunk_.view()}}, .stated_pace = sender.StatedPace()});
      if (!scheduler_.Submit(*sender.stream, request)) {
        sender.requests.pop_back();
        break;
      }
      ++sender.sent;
      ++call.queued;
      quiet = 0;
    }
  }
}

// Waiting streams ask in turn, until one is refused.
void OverloadSimulation::Move() {
  bool refused = false;
  for (const auto& sender : all_) {
    if (sender->notices > 0 && sender->options.can_move) Close({sender});
    if (sender->results == sender->options.chunks) Close({sender});
    if (refused || !sender->ending || !sender->options.returns) continue;
    refused = !TryOpen(sender, std::string(sender->ending->checkpoint));
  }
}

void OverloadSimulation::Pass(Clock::duration time) {
  for (const Clock::time_point end = fake_now + time; fake_now < end;) {
    for (SimulatedCall& call : calls_) Send(call);
    const bool ran = worker_.RunBatch();
    const auto busy =
        std::chrono::duration_cast<Clock::duration>(std::exchange(work_, {}) * slowness_(random_));
    statistics().CountBusy(busy * kShares);
    fake_now += ran ? busy : std::chrono::milliseconds(1);
    if (fake_now - moved_ >= kBetweenMoves) {
      moved_ = fake_now;
      Move();
    }
    if (fake_now - swept_ >= std::chrono::seconds(1)) {
      swept_ = fake_now;
      scheduler_.Sweep();
    }
  }
}

}  // namespace runnel

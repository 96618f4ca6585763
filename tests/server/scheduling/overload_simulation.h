// One worker and its clients, on a clock that moves only as the worker spends time.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "tests/support/test_stream.h"

namespace runnel {

struct SimulatedCall;

struct SenderOptions {
  Clock::duration period = std::chrono::milliseconds(40);
  // The time of a chunk, in ordinary chunks.
  int cost = 1;
  bool resumable = true;
  bool wants_notice = false;
  // After a hand-back it asks to be let in again, and sends all that it has missed.
  bool returns = false;
  // After a notice it goes to another replica.
  bool can_move = false;
  // Its chunks have been waiting this long when it opens, from a checkpoint.
  Clock::duration replay{};
  // The streams share this many calls, which flow control bounds. With none, nothing does.
  int calls = 0;
  size_t most_unanswered = SIZE_MAX;
  // It closes after this many.
  uint64_t chunks = UINT64_MAX;
  // As the C++ library does.
  bool states_pace = false;
};

// Has a chunk due every period, answered or not.
struct Sender : StreamListener {
  void OnAnswer(Request& request, const Answer& answer) override;
  void OnEnd(const Ending& end) override;
  void OnNotice(const absl::Status& /*why*/) override { ++notices; }

  Clock::time_point DueAt(uint64_t chunk) const {
    return start + options.period * static_cast<int64_t>(chunk);
  }

  bool CanSend() const {
    return !ending && DueAt(sent) <= fake_now && sent < options.chunks &&
           requests.size() < options.most_unanswered;
  }

  std::optional<float> StatedPace() const;

  SenderOptions options;
  SimulatedCall* call = nullptr;
  Clock::duration* work = nullptr;
  std::shared_ptr<Stream> stream;
  Clock::time_point start;
  std::deque<Request> requests;
  uint64_t sent = 0;
  uint64_t results = 0;
  // As a client library does, it first asks for a checkpoint.
  Request first_checkpoint{.action = Action::kCheckpoint};
  uint64_t failures = 0;
  int notices = 0;
  int hand_backs = 0;
  // From when a chunk was due to its answer.
  Clock::duration worst{};
  // While it is not open.
  std::optional<Ending> ending;
};
using Senders = std::vector<std::shared_ptr<Sender>>;

struct SimulatedCall {
  Senders senders;
  // Whose turn it is to send.
  size_t next = 0;
  int64_t queued = 0;
  int64_t most_queued = 0;
};

class OverloadSimulation {
 public:
  // In ordinary streams.
  static constexpr int kCapacity = 400;

  explicit OverloadSimulation(Limits limits = {});

  // Leaves out those that are refused.
  Senders Open(int count, const SenderOptions& options = {});
  void Close(const Senders& senders);
  // Of a stream that is closed again at once.
  absl::Status Refusal();
  void Pass(Clock::duration time);

  // Each batch takes this many times as long, give or take a seeded share of that.
  void SetSlowness(double slowness, double noise = 0) {
    slowness_ = std::uniform_real_distribution(slowness * (1 - noise), slowness * (1 + noise));
  }
  Statistics& statistics() { return scheduler_.statistics(); }
  int64_t handed_back() const { return counts_.handed_back[static_cast<size_t>(Cause::kOverload)]; }
  int64_t chunks() const { return counts_.chunks; }

 private:
  bool TryOpen(const std::shared_ptr<Sender>& sender, const std::string& checkpoint);
  void Send(SimulatedCall& call);
  void Move();

  std::shared_ptr<const ServedModel> model_;
  const Tensor chunk_ = {DataType::kFloat32, {1, 2}, std::vector<std::byte>(8)};
  std::deque<SimulatedCall> calls_;
  Senders all_;
  Clock::duration work_{};
  std::mt19937 random_{1};
  std::uniform_real_distribution<double> slowness_{1, 1};
  Scheduler scheduler_;
  Worker worker_{scheduler_};
  ModelStatistics& counts_ = scheduler_.statistics().ForModel("model");
  Clock::time_point swept_ = fake_now;
  Clock::time_point moved_ = fake_now;
};

}  // namespace runnel

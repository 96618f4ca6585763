#include "cli/drivers/local_run.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "server/scheduling/scheduler.h"

namespace runnel {
namespace {

// A thread takes a group of streams from start to end, so that their state stays in its cache.
constexpr int64_t kLargestGroup = 64;
constexpr int64_t kVectorLanes = 16;

int64_t GroupSize(int64_t streams, int threads) {
  const int64_t share = (streams + threads - 1) / threads;
  if (share < kVectorLanes) return share;
  return std::min((share + kVectorLanes - 1) / kVectorLanes * kVectorLanes, kLargestGroup);
}

struct Member : StreamListener {
  Member(int64_t index, Results& results) : index(index), results(results) {}

  void OnAnswer(Request& /*request*/, const Answer& answer) override {
    if (!answer.status.ok()) return results.AddFailure(index, answer.status);
    results.Add(index, answer.count, static_cast<int64_t>(answer.position), answer.outputs);
  }

  const int64_t index;
  Results& results;
  std::shared_ptr<Stream> stream;
  Request request;
};

// The work of one thread. With a scheduler each, threads share no lock.
class GroupRunner {
 public:
  GroupRunner(const Recording& recording, uint64_t seed, Results& results)
      : recording_(recording), seed_(seed), results_(results) {}

  void Run(const std::shared_ptr<const ServedModel>& model, int64_t first, int64_t end,
           Progress& progress) {
    for (int64_t index = first; index < end; ++index) {
      auto member = std::make_shared<Member>(index, results_);
      auto stream = scheduler_.Open(
          model, {.seed = seed_ + index, .sample_rate = recording_.facts().sample_rate}, member);
      if (!stream.ok()) return results_.Fail(stream.status());
      member->stream = *std::move(stream);
      members_.push_back(std::move(member));
    }
    for (int64_t chunk = 0; !results_.failed(); ++chunk) {
      const absl::StatusOr<bool> more = recording_.Read(chunk, slices_);
      if (!more.ok()) results_.Fail(more.status());
      if (!more.value_or(false)) break;
      Step(Action::kChunk);
      progress.Add(end - first);
    }
    if (recording_.pads_last_hop() && !results_.failed()) Step(Action::kPad);
    for (const auto& member : members_) scheduler_.Close(*std::exchange(member->stream, nullptr));
    members_.clear();
    Work();
  }

 private:
  void Step(Action action) {
    for (const auto& member : members_) {
      Request& request = member->request;
      request.action = action;
      request.inputs.clear();
      for (size_t i = 0; i < slices_.size(); ++i) {
        const Recording::Track& track = recording_.tracks()[i];
        if (action == Action::kPad && track.framed) continue;
        request.inputs.push_back({track.input, slices_[i].of(member->index)});
      }
      scheduler_.Submit(*member->stream, request);
    }
    Work();
  }

  void Work() {
    while (worker_.RunBatch()) {
    }
  }

  const Recording& recording_;
  const uint64_t seed_;
  Results& results_;
  std::vector<Slice> slices_;
  std::vector<std::shared_ptr<Member>> members_;
  // No one else needs protecting from a large file, and no one reads the times.
  Scheduler scheduler_{
      {.limits = {.result_bytes = INT64_MAX}, .now = [] { return Clock::time_point(); }}};
  Worker worker_{scheduler_};
};

}  // namespace

void RunLocally(const std::shared_ptr<const ServedModel>& model, const Recording& recording,
                uint64_t seed, int threads, Results& results, Progress& progress) {
  const int64_t streams = recording.facts().streams;
  const int64_t group = GroupSize(streams, threads);
  std::atomic<int64_t> next = 0;
  const auto run_groups = [&] {
    GroupRunner runner(recording, seed, results);
    for (int64_t first = next.fetch_add(group); first < streams && !results.failed();
         first = next.fetch_add(group)) {
      runner.Run(model, first, std::min(first + group, streams), progress);
    }
  };
  std::vector<std::jthread> others;
  for (int64_t i = 1; i < threads && i * group < streams; ++i) others.emplace_back(run_groups);
  run_groups();
}

}  // namespace runnel

#include "cli/drivers/local_run.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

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

// Streams of one job, which are read together.
struct Share {
  std::shared_ptr<FileJob> job;
  int64_t first = 0;
  int64_t count = 0;
  std::vector<std::shared_ptr<Member>> members;
  std::vector<Slice> slices;
  int64_t next_chunk = 0;
  bool over = false;
};

// Deals the jobs' streams out to threads.
class Dealer {
 public:
  explicit Dealer(Jobs& jobs) : jobs_(jobs) {}

  std::optional<Share> Next(int64_t most) {
    const std::lock_guard lock(mutex_);
    if (job_ == nullptr) {
      job_ = jobs_.Next();
      if (job_ == nullptr) return std::nullopt;
      jobs_.Begin(*job_, jobs_.model());
      dealt_ = 0;
    }
    const int64_t left = job_->recording.facts().streams - dealt_;
    Share share = {.job = job_, .first = dealt_, .count = std::min(most, left)};
    dealt_ += share.count;
    if (share.count == left || job_->results.failed()) job_ = nullptr;
    return share;
  }

 private:
  Jobs& jobs_;
  std::mutex mutex_;
  std::shared_ptr<FileJob> job_;
  int64_t dealt_ = 0;
};

// The work of one thread. With a scheduler each, threads share no lock.
class GroupRunner {
 public:
  GroupRunner(std::shared_ptr<const ServedModel> model, Jobs& jobs, uint64_t seed)
      : model_(std::move(model)), jobs_(jobs), seed_(seed) {}

  // Keeps `size` streams under way, for as long as there are so many.
  void Run(Dealer& dealer, int64_t size) {
    for (bool more = true; more || !shares_.empty();) {
      while (more && streams_ < size) {
        std::optional<Share> share = dealer.Next(size - streams_);
        more = share.has_value();
        if (more) Open(shares_.emplace_back(*std::move(share)));
      }
      for (Share& share : shares_) SubmitNext(share);
      Work();
      shares_.remove_if([this](Share& share) { return share.over && Close(share); });
    }
  }

 private:
  void Open(Share& share) {
    FileJob& job = *share.job;
    streams_ += share.count;
    for (int64_t index = share.first; index < share.first + share.count; ++index) {
      auto member = std::make_shared<Member>(index, job.results);
      auto stream = scheduler_.Open(model_,
                                    {.seed = seed_ + job.source.first_stream + index,
                                     .sample_rate = job.recording.facts().sample_rate},
                                    member);
      if (!stream.ok()) return job.results.Fail(stream.status());
      member->stream = *std::move(stream);
      share.members.push_back(std::move(member));
    }
  }

  void SubmitNext(Share& share) {
    FileJob& job = *share.job;
    absl::StatusOr<bool> more = false;
    if (!job.results.failed()) more = job.recording.Read(share.next_chunk++, share.slices);
    if (!more.ok()) job.results.Fail(more.status());
    share.over = !more.value_or(false);
    if (!share.over) {
      Submit(share, Action::kChunk);
      jobs_.CountChunks(job, share.count);
    } else if (job.recording.pads_last_hop() && !job.results.failed()) {
      Submit(share, Action::kPad);
    }
  }

  void Submit(Share& share, Action action) {
    for (const auto& member : share.members) {
      Request& request = member->request;
      request.action = action;
      request.inputs.clear();
      for (size_t i = 0; i < share.slices.size(); ++i) {
        const Recording::Track& track = share.job->recording.tracks()[i];
        if (action == Action::kPad && track.framed) continue;
        request.inputs.push_back({track.input, share.slices[i].of(member->index)});
      }
      scheduler_.Submit(*member->stream, request);
    }
  }

  bool Close(Share& share) {
    for (const auto& member : share.members) {
      scheduler_.Close(*std::exchange(member->stream, nullptr));
    }
    Work();
    streams_ -= share.count;
    return true;
  }

  void Work() {
    while (worker_.RunBatch()) {
    }
  }

  const std::shared_ptr<const ServedModel> model_;
  Jobs& jobs_;
  const uint64_t seed_;
  std::list<Share> shares_;
  int64_t streams_ = 0;
  // No one else needs protecting from a large file, and no one reads the times.
  Scheduler scheduler_{
      {.limits = {.result_bytes = INT64_MAX}, .now = [] { return Clock::time_point(); }}};
  Worker worker_{scheduler_};
};

}  // namespace

void RunLocally(const std::shared_ptr<const ServedModel>& model, Jobs& jobs, uint64_t seed,
                int threads) {
  const int64_t streams = jobs.streams();
  if (streams == 0) return;
  const int64_t group = GroupSize(streams, threads);
  Dealer dealer(jobs);
  const auto run = [&] {
    // Each thread opens files, and has a wording of its own.
    const WordingScope wording(model->wording);
    GroupRunner(model, jobs, seed).Run(dealer, group);
  };
  std::vector<std::jthread> others;
  for (int64_t i = 1; i < threads && i * group < streams; ++i) others.emplace_back(run);
  run();
}

}  // namespace runnel

#include "cli/drivers/local_run.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "pipeline/stream_batch.h"
#include "pipeline/stream_start.h"

namespace runnel {
namespace {

// A thread takes a group of streams from start to end, so that their state stays in its cache.
constexpr int64_t kLargestGroup = 64;
constexpr int64_t kVectorLanes = 16;
// A lone stream's chunks go together instead, as many as hold this much with their results.
constexpr int64_t kBytesAhead = 256 << 10;

int64_t GroupSize(int64_t streams, int threads) {
  const int64_t share = (streams + threads - 1) / threads;
  if (share < kVectorLanes) return share;
  return std::min((share + kVectorLanes - 1) / kVectorLanes * kVectorLanes, kLargestGroup);
}

// One chunk of each stream of a share.
struct Turn {
  std::vector<Slice> slices;
  // Each stream's, one after another.
  std::vector<NamedTensor> inputs;
};

// Streams of one job, which are read together.
struct Share {
  std::shared_ptr<FileJob> job;
  int64_t first = 0;
  int64_t count = 0;
  std::vector<StreamMemory> memories;
  std::vector<Turn> turns;
  // How many of those are in the batch.
  size_t running = 0;
  int64_t next_chunk = 0;
  bool over = false;
  // Of reading what follows the turns.
  absl::Status error;
};

// The start of a chunk comes from memory while the batch is put together.
void Prefetch(std::span<const std::byte> bytes) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kMostBytes = 4096;
  const size_t size = std::min(bytes.size(), kMostBytes);
  for (size_t at = 0; at < size; at += kCacheLine) __builtin_prefetch(&bytes[at], 0, 2);
  if (size > 0) __builtin_prefetch(&bytes[size - 1], 0, 2);
}

int64_t BytesOf(const StreamChunk& chunk) {
  size_t bytes = 1;
  for (const NamedTensor& input : chunk.chunk.inputs) bytes += input.tensor.bytes.size();
  for (const TensorView& output : chunk.outputs) bytes += output.bytes.size();
  return static_cast<int64_t>(bytes);
}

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

// The work of one thread. All of its streams' chunks are one batch, so that a large model's weights
// are read once for them.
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
      chunks_.clear();
      for (Share& share : shares_) Read(share, TurnsFor(share));
      batch_.Run(chunks_);
      Deliver();
      shares_.remove_if([](const Share& share) { return share.over; });
    }
  }

 private:
  void Open(Share& share) {
    FileJob& job = *share.job;
    streams_ += share.count;
    const absl::Status status = CheckAudioFormat(*model_, job.recording.facts().sample_rate, 0);
    if (!status.ok()) return job.results.Fail(status);
    for (int64_t index = share.first; index < share.first + share.count; ++index) {
      share.memories.push_back(*NewMemory(*model_, seed_ + job.source.first_stream + index, {}));
    }
  }

  // Stages find several windows in one chunk by themselves, and a pipe's next chunk may be long in
  // coming.
  size_t TurnsFor(const Share& share) const {
    const bool is_lone = shares_.size() == 1 && share.count == 1 && model_->stages == nullptr;
    if (!is_lone || jobs_.live() || !share.job->recording.facts().chunks) return 1;
    return std::clamp<int64_t>(kBytesAhead / chunk_bytes_, 1, kLargestGroup);
  }

  void Read(Share& share, size_t turns) {
    if (share.turns.size() < turns) share.turns.resize(turns);
    share.running = 0;
    while (share.running < turns && !share.over) ReadNext(share);
  }

  void ReadNext(Share& share) {
    FileJob& job = *share.job;
    Turn& turn = share.turns[share.running];
    absl::StatusOr<bool> more = false;
    if (!job.results.failed()) more = job.recording.Read(share.next_chunk++, turn.slices);
    if (!more.ok()) share.error = more.status();
    share.over = !more.value_or(false);
    if (!share.over || (job.recording.pads_last_hop() && more.ok() && !job.results.failed())) {
      AddChunks(share, turn, /*pads=*/share.over);
      ++share.running;
    }
    if (share.over) {
      streams_ -= share.count;
    } else {
      jobs_.CountChunks(job, share.count);
    }
  }

  void AddChunks(Share& share, Turn& turn, bool pads) {
    const Recording& recording = share.job->recording;
    // Matching names costs a small model a few percent.
    const bool needs_names =
        pads || !std::ranges::equal(recording.tracks(), model_->info().inputs, {},
                                    &Recording::Track::input, &TensorSpec::name);
    turn.inputs.clear();
    turn.inputs.reserve(share.count * turn.slices.size());
    for (int64_t stream = 0; stream < share.count; ++stream) {
      const size_t before = turn.inputs.size();
      for (size_t i = 0; i < turn.slices.size(); ++i) {
        const Recording::Track& track = recording.tracks()[i];
        if (pads && track.framed) continue;
        const std::string_view name = needs_names ? track.input : std::string_view();
        turn.inputs.push_back({name, turn.slices[i].of(share.first + stream)});
        Prefetch(turn.inputs.back().tensor.bytes);
      }
      chunks_.push_back({.model = model_.get(),
                         .memory = &share.memories[stream],
                         .chunk = {.inputs = std::span(turn.inputs).subspan(before),
                                   .pads = pads,
                                   .sample_rate = recording.facts().sample_rate}});
    }
  }

  void Deliver() {
    if (!chunks_.empty()) chunk_bytes_ = BytesOf(chunks_.front());
    auto chunk = chunks_.begin();
    for (const Share& share : shares_) {
      Results& results = share.job->results;
      for (size_t turn = 0; turn < share.running; ++turn) {
        for (int64_t i = share.first; i < share.first + share.count; ++i, ++chunk) {
          if (chunk->status.ok()) {
            results.Add(i, chunk->count, static_cast<int64_t>(chunk->position), chunk->outputs);
          } else {
            results.AddFailure(i, chunk->status);
          }
        }
      }
      if (!share.error.ok()) results.Fail(share.error);
    }
  }

  const std::shared_ptr<const ServedModel> model_;
  Jobs& jobs_;
  const uint64_t seed_;
  std::list<Share> shares_;
  int64_t streams_ = 0;
  // The last chunk's, with its results.
  int64_t chunk_bytes_ = kBytesAhead;
  std::vector<StreamChunk> chunks_;
  StreamBatch batch_;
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

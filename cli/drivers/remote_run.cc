#include "cli/drivers/remote_run.h"

#include <algorithm>
#include <thread>

namespace runnel {
namespace {

// Over all streams. Enough to keep a server's batches full.
constexpr int64_t kChunksAhead = 4096;

void Record(int64_t stream, const absl::StatusOr<client::Result>& answer, Results& results) {
  if (!answer.ok()) return results.AddFailure(stream, answer.status());
  std::vector<TensorView> outputs;
  outputs.reserve(answer->outputs.size());
  for (const Tensor& output : answer->outputs) outputs.push_back(output.view());
  results.Add(stream, answer->count, answer->position, outputs);
}

void Gather(const Recording& recording, const std::vector<Slice>& slices, int64_t stream,
            bool with_framed, client::Inputs& inputs) {
  inputs.clear();
  for (size_t i = 0; i < slices.size(); ++i) {
    const Recording::Track& track = recording.tracks()[i];
    if (with_framed || !track.framed) inputs.push_back({track.input, slices[i].of(stream)});
  }
}

}  // namespace

void RunRemotely(const client::Client& client, client::StreamOptions options,
                 const Recording& recording, double rate, Results& results, Progress& progress) {
  const int64_t count = recording.facts().streams;
  options.sample_rate = recording.facts().sample_rate;
  // Flat out, any server is as busy as it can be.
  options.allow_handback = rate > 0;
  options.max_ahead = static_cast<int>(std::clamp<int64_t>(kChunksAhead / count, 8, 256));
  std::vector<client::StreamOptions> all_options(count, options);
  for (int64_t stream = 0; stream < count; ++stream) {
    if (options.seed) all_options[stream].seed = *options.seed + stream;
    all_options[stream].on_result = [&, stream](const absl::StatusOr<client::Result>& answer) {
      Record(stream, answer, results);
      progress.Add(1);
    };
  }
  absl::StatusOr<std::vector<client::Stream>> streams = client.OpenAll(all_options);
  if (!streams.ok()) return results.Fail(streams.status());

  std::vector<Slice> slices;
  client::Inputs inputs;
  const auto start = std::chrono::steady_clock::now();
  for (int64_t chunk = 0; !results.failed(); ++chunk) {
    const absl::StatusOr<bool> more = recording.Read(chunk, slices);
    if (!more.ok()) return results.Fail(more.status());
    if (!*more) break;
    if (rate > 0) {
      std::this_thread::sleep_until(
          start + std::chrono::duration<double>(static_cast<double>(chunk) / rate));
    }
    client.SendTogether([&] {
      for (int64_t stream = 0; stream < count; ++stream) {
        Gather(recording, slices, stream, /*with_framed=*/true, inputs);
        if (const absl::Status sent = (*streams)[stream].Send(inputs); !sent.ok()) {
          // If an earlier chunk was refused, its answer names the cause, and comes first.
          (*streams)[stream].Close().IgnoreError();
          return results.Fail(sent);
        }
      }
    });
  }
  if (results.failed()) return;
  for (int64_t stream = 0; stream < count; ++stream) {
    inputs.clear();
    if (recording.pads_last_hop()) Gather(recording, slices, stream, /*with_framed=*/false, inputs);
    (*streams)[stream].StartClose(recording.pads_last_hop(), inputs);
  }
  for (client::Stream& stream : *streams) results.Fail(stream.Close());
}

}  // namespace runnel

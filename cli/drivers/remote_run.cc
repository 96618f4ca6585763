#include "cli/drivers/remote_run.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <iostream>
#include <set>
#include <string>
#include <thread>

#include "cli/common/remote_model.h"

namespace runnel {
namespace {

// Over all streams. Enough to keep a server's batches full.
constexpr int64_t kChunksAhead = 4096;

std::optional<size_t> PlaceOf(const TensorInfo& output, const ModelDescription& in) {
  const auto found = std::ranges::find_if(in.outputs, [&](const TensorInfo& each) {
    return each.name == output.name && each.type == output.type && each.shape == output.shape;
  });
  return found == in.outputs.end() ? std::nullopt : std::optional(found - in.outputs.begin());
}

absl::StatusOr<std::vector<size_t>> PlacesOf(const ModelDescription& fixed,
                                             const ModelDescription& in) {
  std::vector<size_t> places;
  for (const TensorInfo& output : fixed.outputs) {
    const std::optional<size_t> place = PlaceOf(output, in);
    if (!place || HopOf(in) != HopOf(fixed)) {
      return absl::FailedPreconditionError(
          absl::StrCat("its replica's model does not give output '", output.name,
                       "' as the files hold it; without --out, any outputs are printed"));
    }
    places.push_back(*place);
  }
  return places;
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

absl::Status RemoteRun::Open(client::StreamOptions options) {
  const int64_t count = recording_.facts().streams;
  options.sample_rate = recording_.facts().sample_rate;
  // Flat out, any server is as busy as it can be.
  options.allow_handback = rate_ > 0;
  options.max_ahead = static_cast<int>(std::clamp<int64_t>(kChunksAhead / count, 8, 256));
  std::vector<client::StreamOptions> all_options(count, options);
  for (int64_t stream = 0; stream < count; ++stream) {
    if (options.seed) all_options[stream].seed = *options.seed + stream;
    all_options[stream].on_result = [this, stream](const absl::StatusOr<client::Result>& answer) {
      if (Results* results = results_) Record(stream, answer, *results);
    };
  }
  absl::StatusOr<std::vector<client::Stream>> streams = client_.OpenAll(all_options);
  if (!streams.ok()) return streams.status();
  streams_ = *std::move(streams);
  return absl::OkStatus();
}

absl::Status RemoteRun::FixOutputs(ModelDescription& model) {
  std::set<std::shared_ptr<const ModelDescription>> models;
  for (const client::Stream& stream : streams_) models.insert(stream.model());
  model = **models.begin();
  std::set<std::string> left_out;
  for (const auto& each : models) {
    std::erase_if(model.outputs, [&](const auto& output) { return !PlaceOf(output, *each); });
    for (const TensorInfo& output : each->outputs) left_out.insert(output.name);
  }
  for (const TensorInfo& output : model.outputs) left_out.erase(output.name);
  if (model.outputs.empty()) return absl::FailedPreconditionError("the replicas share no output");
  for (const std::string& name : left_out) {
    std::cerr << "runnel stream: output '" << name
              << "' is left out, since replicas differ in it\n";
  }
  fixed_ = model;
  places_.resize(streams_.size());
  return absl::OkStatus();
}

void RemoteRun::Record(int64_t stream, const absl::StatusOr<client::Result>& answer,
                       Results& results) {
  progress_->Add(1);
  if (!answer.ok()) return results.AddFailure(stream, answer.status());
  ReportUpdate("stream", stream, *answer);
  if (fixed_ && places_[stream].model != answer->model) {
    absl::StatusOr<std::vector<size_t>> places = PlacesOf(*fixed_, *answer->model);
    if (!places.ok()) return results.AddFailure(stream, places.status());
    places_[stream] = {answer->model, *std::move(places)};
  }
  std::vector<TensorView> outputs;
  outputs.reserve(answer->outputs.size());
  if (!fixed_) {
    for (const Tensor& output : answer->outputs) outputs.push_back(output.view());
  } else if (answer->count > 0) {
    for (const size_t place : places_[stream].outputs)
      outputs.push_back(answer->outputs[place].view());
  }
  results.Add(stream, answer->count, answer->position, outputs,
              {.model = fixed_ ? nullptr : answer->model.get(), .update = answer->update});
}

void RemoteRun::Run(Results& results, Progress& progress) {
  progress_ = &progress;
  results_ = &results;
  Send(results);
  streams_.clear();  // No callback may outlast `results`.
}

void RemoteRun::Send(Results& results) {
  const int64_t count = std::ssize(streams_);
  std::vector<Slice> slices;
  client::Inputs inputs;
  const auto start = std::chrono::steady_clock::now();
  for (int64_t chunk = 0; !results.failed(); ++chunk) {
    const absl::StatusOr<bool> more = recording_.Read(chunk, slices);
    if (!more.ok()) return results.Fail(more.status());
    if (!*more) break;
    if (rate_ > 0) {
      std::this_thread::sleep_until(
          start + std::chrono::duration<double>(static_cast<double>(chunk) / rate_));
    }
    client_.SendTogether([&] {
      for (int64_t stream = 0; stream < count; ++stream) {
        Gather(recording_, slices, stream, /*with_framed=*/true, inputs);
        if (const absl::Status sent = streams_[stream].Send(inputs); !sent.ok()) {
          // If an earlier chunk was refused, its answer names the cause, and comes first.
          streams_[stream].Close().IgnoreError();
          return results.Fail(sent);
        }
      }
    });
  }
  if (results.failed()) return;
  for (int64_t stream = 0; stream < count; ++stream) {
    inputs.clear();
    if (recording_.pads_last_hop())
      Gather(recording_, slices, stream, /*with_framed=*/false, inputs);
    streams_[stream].StartClose(recording_.pads_last_hop(), inputs);
  }
  for (client::Stream& stream : streams_) results.Fail(stream.Close());
}

}  // namespace runnel

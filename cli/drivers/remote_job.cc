#include "cli/drivers/remote_job.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <iostream>
#include <set>
#include <string>

#include "cli/common/remote_model.h"

namespace runnel {
namespace {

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

}  // namespace

absl::Status RemoteJob::Open(const client::Client& client, client::StreamOptions options,
                             bool to_files) {
  const FeedFacts& facts = job_->recording.facts();
  options.sample_rate = facts.sample_rate;
  std::vector<client::StreamOptions> all_options(facts.streams, options);
  for (int64_t stream = 0; stream < facts.streams; ++stream) {
    if (options.seed) all_options[stream].seed = *options.seed + job_->source.first_stream + stream;
    all_options[stream].on_result = [this, stream](const absl::StatusOr<client::Result>& answer) {
      if (begun_) Record(stream, answer);
    };
  }
  absl::StatusOr<std::vector<client::Stream>> streams = client.OpenAll(all_options);
  absl::Status status = streams.status();
  if (status.ok()) streams_ = *std::move(streams);
  if (status.ok() && to_files) status = FixOutputs();
  if (status.ok()) jobs_.Begin(*job_, fixed_ ? *fixed_ : jobs_.model());
  job_->results.Fail(status);
  begun_ = true;
  return status;
}

absl::Status RemoteJob::FixOutputs() {
  std::set<std::shared_ptr<const ModelDescription>> models;
  for (const client::Stream& stream : streams_) models.insert(stream.model());
  ModelDescription model = **models.begin();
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
  fixed_ = std::move(model);
  places_.resize(streams_.size());
  return absl::OkStatus();
}

void RemoteJob::Record(int64_t stream, const absl::StatusOr<client::Result>& answer) {
  Results& results = job_->results;
  jobs_.CountChunks(*job_, 1);
  if (!answer.ok()) return results.AddFailure(stream, answer.status());
  ReportUpdate("stream", job_->source.first_stream + stream, *answer);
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

const client::Inputs& RemoteJob::Gather(int64_t stream, bool with_framed) {
  inputs_.clear();
  for (size_t i = 0; i < slices_.size(); ++i) {
    const Recording::Track& track = job_->recording.tracks()[i];
    if (with_framed || !track.framed) inputs_.push_back({track.input, slices_[i].of(stream)});
  }
  return inputs_;
}

bool RemoteJob::Read() {
  if (job_->results.failed()) return false;
  const absl::StatusOr<bool> more = job_->recording.Read(next_chunk_++, slices_);
  if (!more.ok()) job_->results.Fail(more.status());
  if (!more.ok() || *more) return more.ok();
  const bool pad = job_->recording.pads_last_hop();
  for (int64_t stream = 0; stream < std::ssize(streams_); ++stream) {
    streams_[stream].StartClose(pad,
                                pad ? Gather(stream, /*with_framed=*/false) : client::Inputs());
  }
  return false;
}

void RemoteJob::Send() {
  for (int64_t stream = 0; stream < std::ssize(streams_); ++stream) {
    const absl::Status sent = streams_[stream].Send(Gather(stream, /*with_framed=*/true));
    if (sent.ok()) continue;
    // If an earlier chunk was refused, its answer names the cause, and comes first.
    streams_[stream].StartClose(/*pad=*/false);
    streams_[stream].Close().IgnoreError();
    return job_->results.Fail(sent);
  }
}

void RemoteJob::Close() {
  for (client::Stream& stream : streams_) {
    if (!job_->results.failed()) job_->results.Fail(stream.Close());
  }
}

}  // namespace runnel

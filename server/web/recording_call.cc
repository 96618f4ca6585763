#include "server/web/recording_call.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "engine/wording.h"
#include "pipeline/audio/sample_rate.h"
#include "pipeline/audio/samples.h"
#include "pipeline/inputs.h"
#include "server/scheduling/stream_directory.h"
#include "server/web/incoming.h"

namespace runnel {
namespace {

// A few seconds of audio.
constexpr int64_t kPieceSamples = 1 << 16;
// Silence packs so well that the file's size bounds nothing.
constexpr int64_t kMostSeconds = int64_t{24} * 3600;
// Results grow by doubling, and are copied into the response.
constexpr int64_t kCopiesOfResults = 3;

absl::Status CheckTakesRecordings(const ServedModel& model) {
  if (model.framed()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("model ", Quoted(model.name),
                   " takes tensors, not recordings; serve it in a pipeline, or with --frame"));
}

}  // namespace

void RecordingCall::OnRequest() {
  if (!Requires("POST")) return;
  const absl::Status read = ReadStreamQuery(request(), {"output"}, query_);
  if (std::cmp_greater(request().content_length.value_or(0), host().http.recording_bytes)) {
    return RefuseSize();
  }
  if (const absl::Status status = read.ok() ? Prepare() : read; !status.ok()) Refuse(status);
}

// Before the body, so that the client need not send it in vain.
absl::Status RecordingCall::Prepare() {
  if (host().draining) return ServerDraining();
  if (absl::StartsWithIgnoreCase(std::string(Header("content-type")), "multipart/")) {
    return absl::InvalidArgumentError(
        "the body is a form; send the file itself, as with curl --data-binary @FILE");
  }
  if (!query_.encoding && (query_.open.sample_rate() != 0 || query_.open.channels() != 0)) {
    return absl::InvalidArgumentError(
        "sample_rate and channels are for raw samples, which need an encoding too");
  }
  const auto model = host().catalog.Find(query_.open.model(), VersionOf(query_.open));
  if (!model.ok()) return model.status();
  absl::Status status = CheckTakesRecordings(**model);
  status.Update(CheckChannels(**model, query_.open.channels()));
  if (!status.ok()) return status;
  const absl::StatusOr<std::shared_ptr<ByteSource>> file = ByteSource::InMemory("the body");
  if (file.ok()) file_ = *file;
  charge_ = {host().scheduler.memory(), MemoryUse::kWorking};
  return file.status();
}

absl::Status RecordingCall::Hold(int64_t bytes) {
  // So low that recordings never keep a live stream out.
  if (charge_.Promise(bytes, MemoryLevel::kReclaim)) return absl::OkStatus();
  return host().scheduler.memory()->Refuse(Work::kCall, "this recording",
                                           "send it later, or through a WebSocket");
}

void RecordingCall::Refuse(const absl::Status& why) {
  Reply(RefuseOpen(query_.open, host(), caller(), Header("traceparent"), why));
}

void RecordingCall::RefuseSize() {
  const absl::Status why = TooLarge("recording", host().http.recording_bytes,
                                    "compress it, or send it through a WebSocket");
  Reply(ErrorResponse(RefuseOpen(query_.open, host(), caller(), Header("traceparent"), why), 413));
}

void RecordingCall::OnPiece(std::string_view piece, bool is_last, bool /*is_text*/) {
  if ((file_bytes_ += std::ssize(piece)) > host().http.recording_bytes) return RefuseSize();
  absl::Status status = Hold(std::ssize(piece));
  if (status.ok()) status = file_->Append(piece);
  if (!status.ok()) return Refuse(status);
  if (is_last) Offload([this] { Start(); });
}

absl::StatusOr<AudioReader> RecordingCall::OpenReader() const {
  // The only setting that its errors mention.
  const WordingScope wording([](const SettingName&, std::span<const std::string>) {
    return std::string("?encoding=pcm16&sample_rate=RATE, or the like");
  });
  if (!query_.encoding) return AudioReader::OpenCommon(file_);
  const int64_t channels = std::max<int64_t>(query_.open.channels(), 1);
  if (file_bytes_ % (channels * static_cast<int64_t>(ByteSize(TypeOf(*query_.encoding)))) != 0) {
    return absl::InvalidArgumentError(
        "the body ends within a sample; check its encoding and channels");
  }
  return AudioReader::OpenRaw(file_, static_cast<RawFormat>(*query_.encoding),
                              static_cast<int>(channels));
}

void RecordingCall::Start() {
  absl::StatusOr<AudioReader> reader = OpenReader();
  const auto model = host().catalog.Find(query_.open.model(), VersionOf(query_.open));
  {
    const auto lock = Lock();
    if (done()) return;
    if (!reader.ok()) return Refuse(absl::InvalidArgumentError(reader.status().message()));
    reader_ = *std::move(reader);
    v1::Open& open = query_.open;
    sample_rate_ = static_cast<int>(query_.encoding ? RateOf(open.sample_rate(), *query_.encoding)
                                                    : reader_->sample_rate());
    // As with `runnel run`, a file's own rate does not stop a model that has none.
    if (query_.encoding || (model.ok() && (*model)->sample_rate != 0)) {
      open.set_sample_rate(sample_rate_);
    }
    open.set_channels(reader_->channels());
    // So that it goes on through a drain.
    open.set_wants_notice(true);
    opened_ = OpenStream(open, host(), caller(), Shared<RecordingCall>(), Header("traceparent"));
    if (!opened_.refusal.ok()) return Reply(opened_.refusal);
    if (sample_rate_ == 0) sample_rate_ = static_cast<int>(opened_.model->sample_rate);
    absl::StatusOr<RecordingResults> results =
        RecordingResults::For(*opened_.model, query_.outputs);
    // It may have been replaced meanwhile.
    absl::Status status = CheckTakesRecordings(*opened_.model);
    status.Update(results.status());
    if (!status.ok()) return Fail(status);
    results_ = *std::move(results);
  }
  Feed();
}

absl::Status RecordingCall::Decode() {
  const int channels = reader_->channels();
  absl::StatusOr<std::vector<float>> samples =
      reader_->Read(std::max<int64_t>(kPieceSamples / channels, 1));
  if (!samples.ok()) return absl::InvalidArgumentError(samples.status().message());
  samples_ = *std::move(samples);
  shape_ = {std::ssize(samples_) / channels, channels};
  frames_ += shape_[0];
  if (sample_rate_ > 0 && reader_->frames().value_or(frames_) > kMostSeconds * sample_rate_) {
    return absl::OutOfRangeError("the recording is longer than the limit of 24 hours");
  }
  if (opened_.model->unscaled && query_.encoding != Encoding::kFloat32) {
    for (float& sample : samples_) sample *= kPcmFullScale;
  }
  return absl::OkStatus();
}

void RecordingCall::Feed() {
  const absl::Status status = Decode();
  const auto lock = Lock();
  if (!status.ok()) return Fail(status);
  const ServedModel& model = *opened_.model;
  piece_ = {.action = samples_.empty() ? Action::kPad : Action::kChunk, .abandoned = &done()};
  if (!samples_.empty()) {
    piece_.inputs.push_back({model.info().inputs[model.framed_inputs[0].input].name,
                             {DataType::kFloat32, shape_, std::as_bytes(std::span(samples_))}});
  }
  const bool runs = !samples_.empty() || model.is_pipeline();
  if (runs && !host().scheduler.Submit(*opened_.stream, piece_)) return;
  whole_ = samples_.empty();
  if (whole_) host().scheduler.Close(*opened_.stream);
}

void RecordingCall::OnAnswer(Request& /*request*/, const Answer& answer) {
  const auto lock = Lock();
  if (absl::IsCancelled(answer.status)) return Fail(ServerDraining());
  if (!answer.status.ok()) return Fail(answer.status);
  const int64_t before = results_->bytes();
  results_->Add(answer.outputs);
  if (const int64_t limit = host().http.recording_bytes; results_->bytes() > limit) {
    return Fail(TooLarge("result", limit, "ask for less with ?output=NAME, or use a WebSocket"));
  }
  if (const absl::Status status = Hold(kCopiesOfResults * (results_->bytes() - before));
      !status.ok()) {
    return Fail(status);
  }
  if (!whole_) Offload([this] { Feed(); });
}

void RecordingCall::OnEnd(const Ending& ending) {
  const auto lock = Lock();
  if (replied() || done()) return;
  if (!ending.status.ok()) return Reply(ending.status);
  Offload([this] {
    reader_.reset();
    file_.reset();
    HttpResponse response = results_->TakeResponse(frames_, sample_rate_);
    const auto reply_lock = Lock();
    charge_.Release();
    Reply(std::move(response));
  });
}

void RecordingCall::Fail(const absl::Status& why) {
  if (!done()) host().scheduler.directory().NoteFailure(*opened_.stream, why);
  Reply(why);
  OnDone();
}

void RecordingCall::OnDone() {
  if (opened_.stream != nullptr) host().scheduler.Cancel(*opened_.stream);
}

}  // namespace runnel

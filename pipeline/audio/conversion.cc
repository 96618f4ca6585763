#include "pipeline/audio/conversion.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "pipeline/audio/resampler.h"
#include "pipeline/audio/sample_rate.h"
#include "pipeline/audio/samples.h"
#include "pipeline/stages/stage.h"

namespace runnel {
namespace {

int64_t ChannelsBefore(const ServedModel& model, size_t framed) {
  int64_t channels = 0;
  for (size_t i = 0; i < framed; ++i) channels += model.framed_inputs[i].channels;
  return channels;
}

// Every audio signal has its place, so that a stream can move to a replica with other outputs.
int64_t HistoryBefore(const ServedModel& model, int64_t rate, SignalId signal) {
  const int64_t inputs = ChannelsBefore(model, model.framed_inputs.size()) *
                         Resampler::Between(rate, model.sample_rate).history();
  const int64_t audio = std::ranges::count(std::span(model.stages->signals).first(signal),
                                           Content::kAudio, &SignalSpec::content);
  return inputs + (audio == 0 ? 0 : audio * Resampler::Between(model.sample_rate, rate).history());
}

}  // namespace

int64_t HistorySize(const ServedModel& model, int64_t rate) {
  return rate == 0 ? 0 : HistoryBefore(model, rate, model.stages->signals.size());
}

bool IsPossible(const ServedModel& model, const CallerAudio& audio) {
  return audio.is_converted() && model.framed() && audio.encoding <= Encoding::kALaw &&
         audio.taken >= 0 && audio.taken <= kMostSamples && audio.channels >= 0 &&
         audio.channels <= kMostMixedChannels &&
         (audio.rate == 0 || (audio.rate != model.sample_rate && Converts(model, audio.rate)));
}

absl::Status AudioConversion::Begin(const ServedModel& model, const StreamMemory& memory,
                                    const Chunk& chunk) {
  model_ = &model;
  encoding_ = chunk.encoding;
  channels_ = chunk.channels;
  audio_ = memory.audio;
  added_ = 0;
  const int64_t had = audio_.rate != 0 ? audio_.rate : model.sample_rate;
  // A stream that is resumed by hand need not state its rate again.
  const int64_t rate =
      chunk.sample_rate == 0 && audio_.rate != 0 ? had : RateOf(chunk.sample_rate, chunk.encoding);
  if (rate == 0 || rate == had) return absl::OkStatus();
  if (absl::Status status = CheckSampleRate(model, chunk.sample_rate, chunk.encoding); !status.ok())
    return status;
  if (audio_.taken > 0 || memory.position > 0 || PartialHop(model, memory) > 0) {
    return absl::InvalidArgumentError(absl::StrCat("the audio's sample rate is ", rate,
                                                   " Hz; this stream's has been ", had,
                                                   " Hz. Open a stream for each rate"));
  }
  audio_.rate = rate == model.sample_rate ? 0 : rate;
  audio_.history.assign(HistorySize(model, audio_.rate), 0);
  return absl::OkStatus();
}

absl::Status AudioConversion::ChooseChannels(const FramedInput& framed, const TensorView& piece) {
  if (!Mixes(*model_, framed)) return absl::OkStatus();
  int64_t channels = channels_;
  if (channels == 0 && piece.shape.size() == 2 && piece.shape[1] <= kMostMixedChannels) {
    // [1, n] is n samples, unless the stream has shown that it has n channels.
    if (piece.shape[0] != 1 || piece.shape[1] == audio_.channels) channels = piece.shape[1];
  }
  audio_.channels = channels > 1 ? channels : 0;
  return CheckChannels(*model_, channels);
}

absl::Status AudioConversion::Read(size_t framed, const TensorView* piece, bool closes,
                                   std::vector<float>& samples) {
  const FramedInput& input = model_->framed_inputs[framed];
  std::vector<float>& decoded = audio_.rate == 0 ? samples : decoded_;
  if (piece == nullptr) {
    decoded.clear();
  } else {
    if (absl::Status status = ChooseChannels(input, *piece); !status.ok()) return status;
    const int64_t mixed = Mixes(*model_, input) ? std::max<int64_t>(audio_.channels, 1) : 1;
    absl::Status status = ReadSamples(*model_, input, *piece, encoding_, mixed, decoded);
    if (!status.ok()) return status;
    if (model_->is_pipeline()) audio_.encoding = EncodingOf(*piece, encoding_);
  }
  if (audio_.rate == 0) return absl::OkStatus();

  const int64_t channels = input.channels;
  const int64_t length = std::ssize(decoded) / channels;
  if (framed > 0 && length != added_) return UnequalPieces(*model_, input, length, added_);
  added_ = length;
  const Resampler& resampler = Resampler::Between(audio_.rate, model_->sample_rate);
  const int64_t kept = resampler.history();
  const int64_t fed = length + (closes ? kept / 2 : 0);
  const int64_t count =
      resampler.OutputsAfter(audio_.taken + fed) - resampler.OutputsAfter(audio_.taken);
  samples.resize(count * channels);
  resampled_.resize(channels == 1 ? 0 : count);
  for (int64_t channel = 0; channel < channels; ++channel) {
    float* history = &audio_.history[(ChannelsBefore(*model_, framed) + channel) * kept];
    line_.assign(history, history + kept);
    if (channels == 1) line_.insert(line_.end(), decoded.begin(), decoded.end());
    for (int64_t i = 0; channels > 1 && i < length; ++i) {
      line_.push_back(decoded[i * channels + channel]);
    }
    line_.resize(kept + fed);
    resampler.Run(line_, audio_.taken, channels == 1 ? samples : resampled_);
    for (int64_t i = 0; i < std::ssize(resampled_); ++i) {
      samples[i * channels + channel] = resampled_[i];
    }
    std::copy_n(line_.end() - kept, kept, history);
  }
  // A framed stream goes on after padding, as if it had sent those zeros.
  if (closes && !model_->is_pipeline() && framed + 1 == model_->framed_inputs.size()) added_ = fed;
  return absl::OkStatus();
}

void AudioConversion::Write(size_t signal, std::span<const float> samples, int64_t first,
                            bool closes, std::vector<std::byte>& out) {
  if (audio_.rate != 0) {
    const Resampler& resampler = Resampler::Between(model_->sample_rate, audio_.rate);
    const int64_t kept = resampler.history();
    float* history = &audio_.history[HistoryBefore(*model_, audio_.rate, signal)];
    const int64_t fed = std::ssize(samples) + (closes ? kept / 2 : 0);
    line_.assign(history, history + kept);
    line_.insert(line_.end(), samples.begin(), samples.end());
    line_.resize(kept + fed);
    const int64_t written = resampler.OutputsAfter(first);
    int64_t count = resampler.OutputsAfter(first + fed) - written;
    if (closes) count = std::clamp<int64_t>(audio_.taken + added_ - written, 0, count);
    resampled_.resize(count);
    resampler.Run(line_, first, resampled_);
    std::copy_n(line_.end() - kept, kept, history);
    samples = resampled_;
  }
  AppendEncoded(*model_, samples, audio_.encoding, out);
}

DataType AudioConversion::written_type() const { return TypeOf(audio_.encoding); }

int64_t AudioConversion::AtCallersRate(int64_t samples) const {
  return audio_.rate == 0 ? samples : samples * audio_.rate / model_->sample_rate;
}

void AudioConversion::Commit(StreamMemory& memory) {
  audio_.taken += added_;
  memory.audio = audio_;
}

int64_t AudioConversion::bytes() const {
  return static_cast<int64_t>((decoded_.capacity() + line_.capacity() + resampled_.capacity()) *
                              sizeof(float));
}

}  // namespace runnel

// Audio files and raw samples, through libsndfile.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/byte_source.h"
#include "formats/file.h"

struct sf_private_tag;

namespace runnel {

// How samples with no header are stored. All are little-endian. The numbers are Encoding's.
enum class RawFormat : uint8_t { kFloat32, kInt16, kMuLaw, kALaw };

using SoundFile = std::unique_ptr<sf_private_tag, int (*)(sf_private_tag*)>;

class AudioReader {
 public:
  using Decoder = std::function<absl::StatusOr<std::vector<float>>(int64_t frames)>;

  // A `path` of "-" is standard input.
  static absl::StatusOr<AudioReader> Open(const std::string& path);
  static absl::StatusOr<AudioReader> OpenRaw(const std::string& path, RawFormat format,
                                             int channels);
  static absl::StatusOr<AudioReader> OpenRaw(const std::shared_ptr<ByteSource>& source,
                                             RawFormat format, int channels);
  // Only WAV, FLAC, Ogg and MP3, so that a stranger's file reaches no rarely tried decoder.
  static absl::StatusOr<AudioReader> OpenCommon(const std::shared_ptr<ByteSource>& file);
  AudioReader(int channels, int sample_rate, std::optional<int64_t> frames, Decoder decoder)
      : channels_(channels),
        sample_rate_(sample_rate),
        frames_(frames),
        decoder_(std::move(decoder)) {}

  int channels() const { return channels_; }
  // Zero for raw samples.
  int sample_rate() const { return sample_rate_; }
  // Unknown for a pipe.
  std::optional<int64_t> frames() const { return frames_; }

  // Waits for `frames` frames and returns their samples, interleaved, with integers scaled to
  // [-1, 1). Returns fewer only at the end.
  absl::StatusOr<std::vector<float>> Read(int64_t frames) { return decoder_(frames); }

 private:
  int channels_;
  int sample_rate_;
  std::optional<int64_t> frames_;
  Decoder decoder_;
};

// Writes float32 samples, so that nothing is rounded or clipped.
class WavWriter {
 public:
  static absl::StatusOr<WavWriter> Create(const std::string& path, int channels, int sample_rate);

  absl::Status Write(std::span<const float> interleaved);
  absl::Status Commit();

 private:
  WavWriter(std::unique_ptr<NewFile> file, SoundFile sound)
      : file_(std::move(file)), sound_(std::move(sound)) {}

  std::unique_ptr<NewFile> file_;
  SoundFile sound_;
};

// The file that a WavWriter would make of one channel.
absl::StatusOr<std::string> EncodeWav(std::span<const float> samples, int sample_rate);

}  // namespace runnel

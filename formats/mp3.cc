#include "formats/mp3.h"

#include <absl/strings/str_cat.h>
#include <mpg123.h>
#include <unistd.h>

#include <span>
#include <vector>

#include "formats/advice.h"

namespace runnel {
namespace {

absl::Status Mp3Error(const ByteSource& source, const std::string& why) {
  return absl::DataLossError(absl::StrCat("cannot read ", source.name(), " as MP3: ", why));
}

absl::StatusOr<std::vector<float>> DecodeMp3(mpg123_handle* decoder, const ByteSource& source,
                                             int64_t count) {
  std::vector<float> samples(count);
  size_t bytes = 0;
  const int result = mpg123_read(decoder, samples.data(), std::span(samples).size_bytes(), &bytes);
  if (result == MPG123_NEW_FORMAT) {
    return Mp3Error(source, "its sample rate or channels change on the way; split it there");
  }
  // A pipe that stops inside a frame, as at Ctrl-C, has ended as a file would.
  const bool ended =
      result == MPG123_DONE || (result != MPG123_OK && !source.seekable() && !source.Peek());
  if (result != MPG123_OK && !ended) return Mp3Error(source, mpg123_strerror(decoder));
  samples.resize(bytes / sizeof(float));
  return samples;
}

}  // namespace

absl::StatusOr<AudioReader> OpenMp3(const std::shared_ptr<ByteSource>& source) {
  const std::shared_ptr<mpg123_handle> decoder(mpg123_new(nullptr, nullptr), mpg123_delete);
  mpg123_param(decoder.get(), MPG123_ADD_FLAGS, MPG123_QUIET | MPG123_FORCE_FLOAT, 0);
  if (source->seekable()) lseek(source->descriptor(), 0, SEEK_SET);
  long rate = 0;  // NOLINT(google-runtime-int): the library's type.
  int channels = 0;
  int encoding = 0;
  if (mpg123_open_fd(decoder.get(), source->descriptor()) != MPG123_OK ||
      (source->seekable() && mpg123_scan(decoder.get()) != MPG123_OK) ||
      mpg123_getformat(decoder.get(), &rate, &channels, &encoding) != MPG123_OK) {
    return Mp3Error(*source, "it has no whole frame; raw samples need " + Mention(setting::kRaw));
  }
  if (encoding != MPG123_ENC_FLOAT_32) return Mp3Error(*source, "libmpg123 gives no float32");
  const auto length =
      source->seekable() ? std::optional<int64_t>(mpg123_length(decoder.get())) : std::nullopt;
  return AudioReader(channels, static_cast<int>(rate), length,
                     [decoder, source, channels](int64_t frames) {
                       return DecodeMp3(decoder.get(), *source, frames * channels);
                     });
}

}  // namespace runnel

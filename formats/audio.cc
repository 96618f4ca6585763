#include "formats/audio.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sndfile.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "formats/advice.h"
#include "formats/mp3.h"
#include "formats/unread_format.h"

namespace runnel {
namespace {

int Subtype(RawFormat format) {
  switch (format) {
    case RawFormat::kFloat32:
      break;
    case RawFormat::kInt16:
      return SF_FORMAT_PCM_16;
    case RawFormat::kMuLaw:
      return SF_FORMAT_ULAW;
    case RawFormat::kALaw:
      return SF_FORMAT_ALAW;
  }
  return SF_FORMAT_FLOAT;
}

absl::Status WriteError(const std::string& path, SNDFILE* sound) {
  return absl::UnknownError(absl::StrCat("cannot write ", path, ": ", sf_strerror(sound)));
}

SoundFile StartWav(int descriptor, int channels, int sample_rate) {
  SF_INFO info = {
      .samplerate = sample_rate, .channels = channels, .format = SF_FORMAT_WAV | SF_FORMAT_FLOAT};
  SoundFile sound(sf_open_fd(descriptor, SFM_WRITE, &info, SF_FALSE), sf_close);
  // The peak chunk holds the time of day, so equal runs would give unequal files.
  if (sound != nullptr) sf_command(sound.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
  return sound;
}

// libsndfile goes back to the start of a FLAC file once it knows it for one.
SNDFILE* OpenPipedFlac(ByteSource& source, SF_INFO& info) {
  static SF_VIRTUAL_IO calls = {
      .get_filelen = [](void*) -> sf_count_t { return SF_COUNT_MAX; },
      .seek = [](sf_count_t offset, int whence, void* data) -> sf_count_t {
        auto& bytes = *static_cast<ByteSource*>(data);
        const bool moved =
            whence != SEEK_END && bytes.Seek(offset + (whence == SEEK_CUR ? bytes.position() : 0));
        return moved ? bytes.position() : -1;
      },
      .read = [](void* out, sf_count_t size, void* data) -> sf_count_t {
        return static_cast<ByteSource*>(data)->Read(
            {static_cast<char*>(out), static_cast<size_t>(size)});
      },
      .tell = [](void* data) -> sf_count_t { return static_cast<ByteSource*>(data)->position(); }};
  return sf_open_virtual(&calls, SFM_READ, &info, &source);
}

SNDFILE* OpenDescriptor(const ByteSource& source, SF_INFO& info) {
  // An interrupt ends live input by replacing this descriptor, so it must be the one that is read.
  if (source.descriptor() == STDIN_FILENO)
    return sf_open_fd(STDIN_FILENO, SFM_READ, &info, SF_FALSE);
  // A copy, since libsndfile 1.2.0 closes a file that it cannot read even when told not to.
  return sf_open_fd(fcntl(source.descriptor(), F_DUPFD_CLOEXEC, 0), SFM_READ, &info, SF_TRUE);
}

template <class... Why>
absl::Status Unreadable(const ByteSource& source, const Why&... why) {
  return absl::InvalidArgumentError(
      absl::StrCat("cannot read ", source.name(), " as audio: ", why...));
}

// libsndfile reads only the first of an Ogg file's chain of recordings.
bool MoreOggFollows(ByteSource& source) {
  constexpr size_t kLongestPage = 65'536;
  std::string rest(kLongestPage, '\0');
  size_t size = 0;
  while (const int64_t count = source.Read(std::span(rest).subspan(size))) size += count;
  return absl::StrContains(rest, "OggS");
}

int64_t Id3TagBytes(const ByteSource& file) {
  constexpr size_t kHeadBytes = 10;
  const std::string head = file.BytesAt(0, kHeadBytes);
  if (head.size() < kHeadBytes || !head.starts_with("ID3")) return 0;
  int64_t size = 0;
  for (const char digit : head.substr(6)) size = size << 7 | (digit & 0x7f);
  return size + static_cast<int64_t>(kHeadBytes);
}

// A recorder that streams, or that was stopped, leaves a WAV's length at zero or at its first
// block. Then what follows the stated samples is long, and is no chunk, tag or padding.
bool MoreWavFollows(const ByteSource& source, SNDFILE* file, const SF_INFO& info) {
  if (!source.seekable()) return info.frames == 0 && source.Peek().has_value();
  if ((info.format & SF_FORMAT_SUBMASK) > SF_FORMAT_ALAW) return false;  // These come in blocks.
  constexpr size_t kLong = 4096;
  sf_seek(file, 0, SEEK_END);
  const int64_t end = lseek(source.descriptor(), 0, SEEK_CUR);
  sf_seek(file, 0, SEEK_SET);
  const std::string rest = source.BytesAt(end, kLong);
  if (rest.size() < kLong || info.frames == 0) return rest.size() == kLong;
  const auto has_chunk_at = [&](size_t at) {
    uint32_t size = 0;
    std::memcpy(&size, &rest[at + 4], sizeof size);
    return std::ranges::all_of(rest.substr(at, 4), absl::ascii_isprint) &&
           !source.BytesAt(end + size, 1).empty();
  };
  // Some writers leave out the byte that should pad an odd length.
  return !has_chunk_at(0) && !has_chunk_at(end % 2) && !rest.starts_with("ID3") &&
         !rest.starts_with("APETAGEX") && rest.find_first_not_of('\0') != std::string::npos;
}

// For a FLAC file that was written to a pipe, and so does not say.
int64_t CountFrames(const std::string& path) {
  SF_INFO info = {};
  const SoundFile file(sf_open(path.c_str(), SFM_READ, &info), sf_close);
  if (file == nullptr) return 0;
  constexpr int kBlock = 4096;
  std::vector<float> block(size_t{kBlock} * info.channels);
  int64_t frames = 0;
  while (const int64_t count = sf_readf_float(file.get(), block.data(), kBlock)) frames += count;
  return frames;
}

absl::StatusOr<AudioReader> ReaderOf(const std::shared_ptr<ByteSource>& source, SNDFILE* opened,
                                     const SF_INFO& info, const std::string& other_formats = "") {
  if (opened == nullptr) {
    return Unreadable(*source, sf_strerror(nullptr),
                      sf_error(nullptr) == SF_ERR_UNRECOGNISED_FORMAT ? other_formats : "");
  }
  const std::shared_ptr<SNDFILE> file(opened, sf_close);
  const int container = info.format & SF_FORMAT_TYPEMASK;
  if (container == SF_FORMAT_MPEG && source->seekable()) return OpenMp3(source);
  // From a pipe, libsndfile loses samples of these.
  if (!source->seekable() && (container == SF_FORMAT_RF64 || container == SF_FORMAT_CAF)) {
    return Unreadable(*source,
                      "RF64 and CAF cannot come through a pipe; name the file, or send WAV");
  }
  if ((container == SF_FORMAT_WAV || container == SF_FORMAT_WAVEX) &&
      MoreWavFollows(*source, opened, info)) {
    return Unreadable(
        *source, "its header states ", info.frames,
        " samples, but more follow; mend it with `sox --ignore-length IN.wav OUT.wav`");
  }
  std::optional<int64_t> length;
  if (source->seekable() && info.frames != SF_COUNT_MAX) length = info.frames;
  auto decode = [source, file, container, channels = info.channels,
                 left = info.frames](int64_t frames) mutable -> absl::StatusOr<std::vector<float>> {
    // Past its last sample, FLAC's decoder fails on a tag.
    if (container == SF_FORMAT_FLAC) {
      frames = std::min<int64_t>(frames, left);
      left -= frames;
    }
    std::vector<float> samples(frames * channels);
    samples.resize(sf_readf_float(file.get(), samples.data(), frames) * channels);
    if (sf_error(file.get()) != SF_ERR_NO_ERROR)
      return Unreadable(*source, sf_strerror(file.get()));
    if (container == SF_FORMAT_OGG && std::ssize(samples) < frames * channels &&
        MoreOggFollows(*source)) {
      return Unreadable(*source,
                        "it chains several Ogg recordings; split it, or convert it to WAV");
    }
    return samples;
  };
  return AudioReader(info.channels, container == SF_FORMAT_RAW ? 0 : info.samplerate, length,
                     decode);
}

}  // namespace

absl::StatusOr<AudioReader> AudioReader::Open(const std::string& path) {
  const absl::StatusOr<std::shared_ptr<ByteSource>> opened = ByteSource::Open(path);
  if (!opened.ok()) return opened.status();
  ByteSource& source = **opened;
  // "fLaC"; and "ID3", or the bits that start a frame of MP3.
  const int first = source.seekable() ? 0 : source.Peek().value_or(0);
  if (first == 'I' || first == 0xff) return OpenMp3(*opened);
  SF_INFO info = {};
  SNDFILE* file = first == 'f' ? OpenPipedFlac(source, info) : OpenDescriptor(source, info);
  absl::StatusOr<AudioReader> reader =
      ReaderOf(*opened, file, info,
               " Arrays end in .npy, tables in .csv, .tsv or .txt; raw samples need " +
                   Mention(setting::kRaw) + ".");
  if (file == nullptr) {
    if (absl::Status status = RefuseUnlessNamedAsAudio(path); !status.ok()) return status;
  }
  if (reader.ok() && !reader->frames_ && source.seekable() && path != "-")
    reader->frames_ = CountFrames(path);
  return reader;
}

absl::StatusOr<AudioReader> AudioReader::OpenRaw(const std::string& path, RawFormat format,
                                                 int channels) {
  const absl::StatusOr<std::shared_ptr<ByteSource>> source = ByteSource::Open(path);
  if (!source.ok()) return source.status();
  return OpenRaw(*source, format, channels);
}

absl::StatusOr<AudioReader> AudioReader::OpenRaw(const std::shared_ptr<ByteSource>& source,
                                                 RawFormat format, int channels) {
  // libsndfile wants a rate for raw samples, but does nothing with it.
  SF_INFO info = {.samplerate = 1,
                  .channels = channels,
                  .format = SF_FORMAT_RAW | SF_ENDIAN_LITTLE | Subtype(format)};
  SNDFILE* file = OpenDescriptor(*source, info);
  return ReaderOf(source, file, info);
}

absl::StatusOr<AudioReader> AudioReader::OpenCommon(const std::shared_ptr<ByteSource>& file) {
  const int64_t tag_bytes = Id3TagBytes(*file);
  const std::string start = file->BytesAt(tag_bytes, 4);
  if (start != "RIFF" && start != "RF64" && start != "fLaC" && start != "OggS") {
    if (tag_bytes > 0 || start.starts_with('\xff')) return OpenMp3(file);
    return Unreadable(*file, "expected WAV, FLAC, Ogg or MP3; raw samples need ",
                      Mention(setting::kRaw));
  }
  SF_INFO info = {};
  SNDFILE* opened = OpenDescriptor(*file, info);
  return ReaderOf(file, opened, info);
}

absl::StatusOr<WavWriter> WavWriter::Create(const std::string& path, int channels,
                                            int sample_rate) {
  absl::StatusOr<std::unique_ptr<NewFile>> file = NewFile::Create(path);
  if (!file.ok()) return file.status();
  SoundFile sound = StartWav((*file)->descriptor(), channels, sample_rate);
  if (sound == nullptr) return WriteError(path, nullptr);
  return WavWriter(*std::move(file), std::move(sound));
}

absl::Status WavWriter::Write(std::span<const float> interleaved) {
  const sf_count_t count = std::ssize(interleaved);
  if (sf_write_float(sound_.get(), interleaved.data(), count) == count) return absl::OkStatus();
  return WriteError(file_->path(), sound_.get());
}

absl::Status WavWriter::Commit() {
  if (sf_close(sound_.release()) != 0) return WriteError(file_->path(), nullptr);
  return file_->Commit();
}

absl::StatusOr<std::string> EncodeWav(std::span<const float> samples, int sample_rate) {
  constexpr size_t kMostHeaderBytes = 1024;
  const absl::StatusOr<std::shared_ptr<ByteSource>> file = ByteSource::InMemory("the audio");
  if (!file.ok()) return file.status();
  SoundFile sound = StartWav((*file)->descriptor(), 1, sample_rate);
  if (sound == nullptr ||
      sf_write_float(sound.get(), samples.data(), std::ssize(samples)) != std::ssize(samples)) {
    return WriteError((*file)->name(), sound.get());
  }
  sound.reset();
  return (*file)->BytesAt(0, kMostHeaderBytes + samples.size_bytes());
}

}  // namespace runnel

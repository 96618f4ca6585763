#include "python/files.h"

#include <utility>

#include "formats/audio.h"
#include "formats/npy.h"
#include "formats/table.h"
#include "python/arrays.h"
#include "python/keywords.h"

namespace runnel::python {
namespace {

constexpr int64_t kFramesInRead = 1 << 16;

template <class Read>
nb::object ReadFile(const nb::bytes& path, Read read) {
  const std::string file(path.c_str(), path.size());
  const WordingScope wording(AsKeywords);
  const Array array = Compute([&] { return read(file); });
  return ArrayOf({array.type, array.shape, array.bytes});
}

absl::StatusOr<Array> ReadAudio(const std::string& path, int& sample_rate) {
  absl::StatusOr<AudioReader> audio = AudioReader::Open(path);
  if (!audio.ok()) return audio.status();
  sample_rate = audio->sample_rate();
  const int64_t channels = audio->channels();
  std::vector<float> samples;
  for (bool more = true; more;) {
    const absl::StatusOr<std::vector<float>> piece = audio->Read(kFramesInRead);
    if (!piece.ok()) return piece.status();
    samples.insert(samples.end(), piece->begin(), piece->end());
    more = std::ssize(*piece) == kFramesInRead * channels;
  }
  Shape shape = {std::ssize(samples) / channels, channels};
  return OwningArray(DataType::kFloat32, std::move(shape), std::move(samples));
}

}  // namespace

nb::object ReadNpyFile(const nb::bytes& path) { return ReadFile(path, ReadNpy); }

nb::object ReadTableFile(const nb::bytes& path, const std::vector<std::string>& columns) {
  return ReadFile(path, [&](const std::string& file) { return ReadTable(file, columns); });
}

nb::tuple ReadAudioFile(const nb::bytes& path) {
  int rate = 0;
  const nb::object samples =
      ReadFile(path, [&](const std::string& file) { return ReadAudio(file, rate); });
  return nb::make_tuple(samples, rate);
}

}  // namespace runnel::python

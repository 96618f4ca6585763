#include "pipeline/audio/samples.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "engine/wording.h"
#include "pipeline/audio/sample_rate.h"
#include "pipeline/inputs.h"
#include "pipeline/stream_memory.h"

namespace runnel {
namespace {

// G.711 codes are a sign, a 3-bit segment and a 4-bit step. Both give 16-bit PCM.
constexpr int ExpandMuLaw(int code) {
  code ^= 0xff;
  constexpr int kBias = 0x84;
  const int magnitude = ((((code & 15) << 3) + kBias) << ((code >> 4) & 7)) - kBias;
  return (code & 0x80) != 0 ? -magnitude : magnitude;
}

constexpr int ExpandALaw(int code) {
  code ^= 0x55;
  const int segment = (code >> 4) & 7;
  const int step = ((code & 15) << 4) + 8;
  const int magnitude = segment == 0 ? step : (step + 0x100) << (segment - 1);
  return (code & 0x80) != 0 ? magnitude : -magnitude;
}

constexpr int ToMuLaw(int pcm) {
  const auto biased = static_cast<unsigned>(std::min((pcm < 0 ? -pcm : pcm) + 0x84, 0x7fff));
  const int segment = static_cast<int>(std::bit_width(biased)) - 8;
  const int step = static_cast<int>(biased >> (segment + 3)) & 15;
  return ((pcm < 0 ? 0x80 : 0) | segment << 4 | step) ^ 0xff;
}

constexpr int ToALaw(int pcm) {
  const auto magnitude = static_cast<unsigned>(pcm < 0 ? -pcm - 1 : pcm);
  const int segment = std::max(static_cast<int>(std::bit_width(magnitude)) - 8, 0);
  const int step = static_cast<int>(magnitude >> (std::max(segment, 1) + 3)) & 15;
  return ((pcm < 0 ? 0 : 0x80) | segment << 4 | step) ^ 0x55;
}

constexpr std::array<float, 256> Table(int (*expand)(int)) {
  std::array<float, 256> table{};
  for (int code = 0; code < 256; ++code) table[code] = static_cast<float>(expand(code));
  return table;
}

constexpr std::array<float, 256> kMuLaw = Table(ExpandMuLaw);
constexpr std::array<float, 256> kALaw = Table(ExpandALaw);

struct Format {
  const char* name;
  DataType type;
};
// By Encoding.
constexpr std::array<Format, 4> kFormats = {{{"samples with no encoding", DataType::kFloat32},
                                             {"PCM16", DataType::kInt16},
                                             {"mu-law", DataType::kUint8},
                                             {"A-law", DataType::kUint8}}};

// Whether `shape` is [samples, channels], give or take axes of size 1 and a split of the channels.
bool HasChannels(std::span<const int64_t> shape, int64_t channels) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) return false;
  for (size_t split = 1; split <= shape.size(); ++split) {
    if (ElementCount(shape.subspan(split)) == channels) return true;
    if (shape[split - 1] != 1) break;
  }
  return false;
}

const Format& FormatOf(Encoding encoding) { return kFormats[static_cast<size_t>(encoding)]; }

template <class... Why>
absl::Status BadInput(const TensorSpec& spec, const Why&... why) {
  return absl::InvalidArgumentError(absl::StrCat("input ", Quoted(spec.name), " ", why...));
}

void Decode(std::span<const std::byte> bytes, Encoding encoding, float scale,
            std::span<float> out) {
  switch (encoding) {
    case Encoding::kFloat32:
      // GCC 12 makes a loop over single bytes of std::ranges::copy.
      if (!bytes.empty()) std::memcpy(out.data(), bytes.data(), bytes.size());
      return;
    case Encoding::kPcm16:
      for (size_t i = 0; i < out.size(); ++i) {
        int16_t sample = 0;
        std::memcpy(&sample, &bytes[i * sizeof sample], sizeof sample);
        out[i] = static_cast<float>(sample) * scale;
      }
      return;
    case Encoding::kMuLaw:
    case Encoding::kALaw:
      const auto& table = encoding == Encoding::kMuLaw ? kMuLaw : kALaw;
      std::ranges::transform(bytes, out.begin(), [&](std::byte code) {
        return table[std::to_integer<size_t>(code)] * scale;
      });
  }
}

// `tensor` has the type of `encoding`.
absl::Status DecodeTensor(const ServedModel& model, const TensorSpec& spec,
                          const TensorView& tensor, Encoding encoding,
                          std::vector<float>& samples) {
  const size_t count = ElementCount(tensor.shape);
  const size_t size = ByteSize(tensor.type);
  if (tensor.bytes.size() / size != count || tensor.bytes.size() % size != 0) {
    return BadInput(spec, "has ", tensor.bytes.size(), " bytes; expected ", size,
                    " for each element of ", ShapeText(tensor.shape));
  }
  samples.resize(count);
  Decode(tensor.bytes, encoding, model.unscaled ? 1 : 1 / kPcmFullScale, samples);
  return absl::OkStatus();
}

void Mix(int64_t channels, std::vector<float>& samples) {
  const int64_t length = std::ssize(samples) / channels;
  float* values = samples.data();
  const float share = 1 / static_cast<float>(channels);
  if (channels == 2) {
    // Each round writes only below what it reads, and so vectorises.
    for (int64_t from = 0, to = 1; from < length; from = to, to = std::min(2 * to, length)) {
      for (int64_t i = from; i < to; ++i) values[i] = (values[2 * i] + values[2 * i + 1]) * share;
    }
  } else {
    for (int64_t i = 0; i < length; ++i) {
      values[i] = std::accumulate(values + i * channels, values + (i + 1) * channels, 0.0F) * share;
    }
  }
  samples.resize(length);
}

absl::Status CheckFloats(const ServedModel& model, const TensorSpec& spec,
                         std::span<const float> samples) {
  const bool scaled_audio = model.sample_rate != 0 && !model.unscaled;
  const float most = scaled_audio ? kLoudestSample : std::numeric_limits<float>::max();
  // No early exit, so that it vectorises.
  int past = 0;
  for (const float sample : samples) past |= static_cast<int>(!(std::fabs(sample) <= most));
  if (past == 0) return absl::OkStatus();
  if (!AllFinite(samples)) return BadInput(spec, "holds NaN or infinity; expected finite samples");
  const WordingScope wording(model.wording);
  return BadInput(spec, "holds ",
                  std::ranges::max(samples, {}, [](float x) { return std::fabs(x); }),
                  "; expected audio in [-1, 1). If it is unscaled PCM, send it as int16, or divide "
                  "it by 32768. If the model itself takes such values, load it with ",
                  Mention(setting::kUnscaled));
}

absl::Status WrongSampleType(const TensorSpec& spec, DataType found, Encoding encoding) {
  const std::string type(TypeName(found));
  if (encoding != Encoding::kFloat32) {
    return BadInput(spec, "is ", type, "; expected ",
                    std::string(TypeName(FormatOf(encoding).type)), " for ",
                    FormatOf(encoding).name);
  }
  return BadInput(spec, "is ", type,
                  "; expected float32 for values as they are, int16 for PCM, or "
                  "uint8 with the encoding mulaw or alaw for G.711");
}

}  // namespace

DataType TypeOf(Encoding encoding) { return FormatOf(encoding).type; }

Encoding EncodingOf(const TensorView& piece, Encoding stated) {
  return stated == Encoding::kFloat32 && piece.type == DataType::kInt16 ? Encoding::kPcm16 : stated;
}

absl::Status ReadSamples(const ServedModel& model, const FramedInput& framed,
                         const TensorView& piece, Encoding encoding, int64_t mixed,
                         std::vector<float>& samples) {
  const TensorSpec& spec = model.info().inputs[framed.input];
  encoding = EncodingOf(piece, encoding);
  if (piece.type != TypeOf(encoding)) return WrongSampleType(spec, piece.type, encoding);
  const int64_t channels = framed.channels * mixed;
  // Channels that are to be mixed may come interleaved, with no axis of their own.
  const bool is_flat =
      mixed > 1 && piece.shape.size() == 1 && piece.shape[0] >= 0 && piece.shape[0] % mixed == 0;
  if (!is_flat && !HasChannels(piece.shape, channels)) {
    return BadInput(spec, "has shape ", ShapeText(piece.shape), "; expected ",
                    channels > 1           ? absl::StrCat("[samples,", channels, "]")
                    : Mixes(model, framed) ? "[samples] or [samples,channels]"
                                           : "[samples], with one channel");
  }
  absl::Status status = DecodeTensor(model, spec, piece, encoding, samples);
  if (status.ok() && encoding == Encoding::kFloat32) status = CheckFloats(model, spec, samples);
  if (status.ok() && mixed > 1) Mix(mixed, samples);
  return status;
}

absl::Status UnequalPieces(const ServedModel& model, const FramedInput& framed, int64_t length,
                           int64_t expected) {
  return BadInput(model.info().inputs[framed.input], "has ", length, " samples; expected ",
                  expected, ", as the other framed inputs have");
}

void AppendEncoded(const ServedModel& model, std::span<const float> samples, Encoding encoding,
                   std::vector<std::byte>& out) {
  if (encoding == Encoding::kFloat32) {
    out.insert(out.end(), std::as_bytes(samples).begin(), std::as_bytes(samples).end());
    return;
  }
  const float scale = model.unscaled ? 1 : kPcmFullScale;
  const size_t size = ByteSize(TypeOf(encoding));
  out.resize(out.size() + samples.size() * size);
  std::byte* next = std::span(out).last(samples.size() * size).data();
  for (const float sample : samples) {
    const auto pcm = static_cast<int16_t>(
        std::lrint(std::min(kPcmFullScale - 1, std::max(-kPcmFullScale, sample * scale))));
    if (encoding == Encoding::kPcm16) {
      std::memcpy(next, &pcm, sizeof pcm);
    } else {
      *next = static_cast<std::byte>(encoding == Encoding::kMuLaw ? ToMuLaw(pcm) : ToALaw(pcm));
    }
    next += size;
  }
}

absl::StatusOr<bool> DecodeUnframed(const ServedModel& model, const TensorSpec& spec,
                                    const TensorView& tensor, Encoding encoding,
                                    std::vector<float>& samples) {
  if (!IsFloat(spec.type) || IsFloat(tensor.type)) return false;
  const bool is_int16 = tensor.type == DataType::kInt16;
  if (model.framed()) {
    if (!is_int16) return false;
    const WordingScope wording(model.wording);
    return BadInput(
        spec, "is int16, but is not framed and so takes no PCM. If it is audio, frame it with ",
        Mention(setting::kFrame), ". If the numbers are values, send them as ",
        std::string(TypeName(spec.type)));
  }
  if (encoding == Encoding::kFloat32) {
    if (!is_int16) return false;
    if (model.sample_rate == 0 && !model.unscaled) {
      const WordingScope wording(model.wording);
      return BadInput(spec,
                      "is int16, which could be PCM or plain values. For PCM, load the model with "
                      "its rate, as in ",
                      Mention(setting::kSampleRate, 16000),
                      ", or state the encoding pcm16. For values, send them as ",
                      std::string(TypeName(spec.type)));
    }
    encoding = Encoding::kPcm16;
  }
  if (tensor.type != FormatOf(encoding).type) return WrongSampleType(spec, tensor.type, encoding);
  if (absl::Status status = DecodeTensor(model, spec, tensor, encoding, samples); !status.ok())
    return status;
  return true;
}

absl::Status CheckEncodingIsUsed(const Chunk& chunk) {
  const Format& format = FormatOf(chunk.encoding);
  const auto is_encoded = [&](const NamedTensor& input) {
    return input.tensor.type == format.type;
  };
  if (chunk.encoding == Encoding::kFloat32 || std::ranges::any_of(chunk.inputs, is_encoded)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the encoding is ", format.name, ", but no input is ", std::string(TypeName(format.type))));
}

}  // namespace runnel

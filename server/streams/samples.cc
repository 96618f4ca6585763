#include "server/streams/samples.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "server/streams/inputs.h"
#include "server/streams/memory.h"

namespace runnel {
namespace {

constexpr float kPcmScale = 1.0F / 32768;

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

constexpr std::array<float, 256> Table(int (*expand)(int)) {
  std::array<float, 256> table{};
  for (int code = 0; code < 256; ++code) table[code] = static_cast<float>(expand(code)) * kPcmScale;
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

void Decode(std::span<const std::byte> bytes, Encoding encoding, std::span<float> out) {
  switch (encoding) {
    case Encoding::kFloat32:
      std::ranges::copy(bytes, std::as_writable_bytes(out).begin());
      return;
    case Encoding::kPcm16:
      for (size_t i = 0; i < out.size(); ++i) {
        int16_t sample = 0;
        std::memcpy(&sample, &bytes[i * sizeof sample], sizeof sample);
        out[i] = static_cast<float>(sample) * kPcmScale;
      }
      return;
    case Encoding::kMuLaw:
    case Encoding::kALaw:
      const auto& table = encoding == Encoding::kMuLaw ? kMuLaw : kALaw;
      std::ranges::transform(bytes, out.begin(),
                             [&](std::byte code) { return table[std::to_integer<size_t>(code)]; });
  }
}

}  // namespace

absl::Status AppendSamples(std::string_view name, const TensorView& piece, Encoding encoding,
                           int64_t channels, std::vector<float>& samples) {
  const auto refuse = [&](const auto&... why) {
    return absl::InvalidArgumentError(absl::StrCat("input ", Quoted(name), " ", why...));
  };
  const Format& format = kFormats[static_cast<size_t>(encoding)];
  if (piece.type != format.type) {
    return refuse("is ", std::string(TypeName(piece.type)), "; expected ",
                  std::string(TypeName(format.type)), " for ", format.name);
  }
  if (!HasChannels(piece.shape, channels)) {
    return refuse(
        "has shape ", ShapeText(piece.shape), "; expected ",
        channels == 1 ? "[samples], with one channel" : absl::StrCat("[samples,", channels, "]"));
  }
  const size_t count = ElementCount(piece.shape);
  const size_t size = ByteSize(piece.type);
  if (piece.bytes.size() / size != count || piece.bytes.size() % size != 0) {
    return refuse("has ", piece.bytes.size(), " bytes; expected ", size, " for each element of ",
                  ShapeText(piece.shape));
  }
  samples.resize(samples.size() + count);
  const std::span<float> added = std::span(samples).last(count);
  Decode(piece.bytes, encoding, added);
  if (encoding == Encoding::kFloat32 && !AllFinite(added)) {
    return refuse("holds NaN or infinity; expected finite samples");
  }
  return absl::OkStatus();
}

}  // namespace runnel

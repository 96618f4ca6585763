#include <gmock/gmock.h>

#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "pipeline/audio/resampler.h"
#include "pipeline/audio/samples.h"
#include "pipeline/stages/vocabulary.h"
#include "tests/support/stream_models.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

// For a tone at `share` of the lower rate's band: its gain, and all else that comes out, in dB.
std::pair<double, double> Response(int64_t from, int64_t to, double share) {
  const Resampler& resampler = Resampler::Between(from, to);
  const double turn = std::numbers::pi * share * static_cast<double>(std::min(from, to));
  const int64_t length = 2 * resampler.history() + 400 * from / to;
  std::vector<float> in(resampler.history() + length);
  std::vector<std::complex<double>> out(resampler.OutputsAfter(length));
  for (const std::complex<double> part : {std::complex<double>(1), {0, 1}}) {
    for (int64_t i = 0; i < length; ++i) {
      const double time = static_cast<double>(i) / static_cast<double>(from);
      in[resampler.history() + i] =
          static_cast<float>((std::polar(1.0, turn * time) / part).real());
    }
    std::vector<float> values(out.size());
    resampler.Run(in, 0, values);
    for (size_t i = 0; i < out.size(); ++i) out[i] += part * double{values[i]};
  }
  // The last 300, turned back by the tone's own phase, so that a shift in time shows as a rest.
  std::vector<std::complex<double>> turned;
  for (size_t i = out.size() - 300; i < out.size(); ++i) {
    turned.push_back(out[i] /
                     std::polar(1.0, turn * static_cast<double>(i) / static_cast<double>(to)));
  }
  const double gain =
      share < 1 ? std::accumulate(turned.begin(), turned.end(), std::complex<double>()).real() / 300
                : 0;
  double rest = 0;
  for (const std::complex<double> value : turned) rest += std::norm(value - gain) / 300;
  return {20 * std::log10(gain), 10 * std::log10(rest)};
}

TEST(ResamplerTest, IsFlatAlignedAndRejectsAliasesBetweenAnyRates) {
  for (const int64_t from : kAudioRates) {
    for (const int64_t to : {8000, 16000, 44100, 96000}) {
      if (from == to) continue;
      SCOPED_TRACE(testing::Message() << from << " to " << to);
      for (const double share : {0.05, 0.6, 0.9}) {
        const auto [gain, rest] = Response(from, to, share);
        EXPECT_NEAR(gain, 0, 0.1);
        EXPECT_LT(rest, -80);
      }
      for (const double share : {1.0, 1.004, 1.05}) {
        EXPECT_LT(Response(from, to, from > to ? share : 2 - share - 0.002).second, -80) << share;
      }
    }
  }
}

TEST(EncodingTest, EachCodeIsEncodedAsItself) {
  const auto model = Serve(SummingModel({1, 1}), {.frames = {{"x", {1, 1}}}});
  std::vector<uint8_t> codes(256);
  std::iota(codes.begin(), codes.end(), 0);
  const Shape shape = {256};
  for (const Encoding encoding : {Encoding::kMuLaw, Encoding::kALaw}) {
    std::vector<float> samples;
    const TensorView piece = {DataType::kUint8, shape, std::as_bytes(std::span(codes))};
    ASSERT_TRUE(ReadSamples(*model, model->framed_inputs[0], piece, encoding, 1, samples).ok());
    samples.push_back(5);
    std::vector<std::byte> back;
    AppendEncoded(*model, samples, encoding, back);
    for (int code = 0; code < 256; ++code) {
      const bool is_negative_zero = encoding == Encoding::kMuLaw && code == 0x7f;
      EXPECT_EQ(std::to_integer<int>(back[code]), is_negative_zero ? 0xff : code);
    }
    EXPECT_EQ(std::to_integer<int>(back.back()), encoding == Encoding::kMuLaw ? 0x80 : 0xaa);
  }
}

TEST(VocabularyTest, SpellsWordsAndBytes) {
  const Vocabulary vocabulary("<blk> 0\n▁HE 1\n\nLLO\t2\n▁ 3\n<0xC3> 4\n<0xA9> 5\n#0 6\n", 6);
  EXPECT_EQ(vocabulary.Spell(std::vector<float>{1, 2, 3, 4, 5}), "HELLO é");
  EXPECT_TRUE(vocabulary.StartsWord(1));
  EXPECT_FALSE(vocabulary.StartsWord(2));
  EXPECT_ANY_THROW(Vocabulary("<blk> 0\nA 2\n", 3));
  EXPECT_ANY_THROW(Vocabulary("<blk> 0\nA\n", 1));
}

}  // namespace
}  // namespace runnel

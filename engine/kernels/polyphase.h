// A filter that changes the rate of samples by `phases / step`. With t = start + i * step,
//
//   out[i] = sum over k of taps[t % phases][k] * in[t / phases + k]
//
// Each sum has one order, whatever `start` and the count of outputs are.
#pragma once

#include <cstdint>
#include <span>

namespace runnel {

inline constexpr int64_t kPolyphaseTapMultiple = 16;

struct Polyphase {
  // [phases, length], with `length` a multiple of kPolyphaseTapMultiple.
  const float* taps = nullptr;
  int64_t phases = 1;
  int64_t length = 0;
  int64_t step = 1;
};

void RunPolyphase(const Polyphase& filter, const float* in, int64_t start, std::span<float> out);

}  // namespace runnel

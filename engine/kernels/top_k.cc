// The best few of a row, in time that is linear in its length whatever its order.
#include <algorithm>

#include "engine/kernels/exact.h"

namespace runnel {
namespace {

// Elements that are passed over at once. The compiler makes vectors of the comparisons.
constexpr int kPassedAtOnce = 32;

// Lies in the arena, as TopKStep::kCandidateWords words.
struct [[gnu::may_alias, gnu::packed]] Candidate {
  uint64_t key;
  int32_t position;

  bool operator<(const Candidate& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};
static_assert(sizeof(Candidate) == TopKStep::kCandidateWords * sizeof(float));

// Whether any of so many floats may be better than `bar`. A NaN on either side always may.
bool MayBeat(const float* x, float bar, bool largest) {
  const float sign = largest ? 1 : -1;
  int worse = 0;
  for (int i = 0; i < kPassedAtOnce; ++i) worse += x[i] * sign <= bar * sign ? 1 : 0;
  return worse != kPassedAtOnce;
}

// Gathers elements that beat the k-th best so far. When there is no more room, it keeps the best k.
// Leaves those in order at the front of `room`.
void SelectBest(const TopKStep& step, const float* row, int64_t unit, Candidate* room) {
  const int64_t stride = WordsPerElement(step.held) * unit;
  Candidate* const kth = room + step.k - 1;
  Candidate* end = room;
  bool has_bar = false;
  for (int32_t i = 0; i < step.length;) {
    const int32_t stop = std::min(i + kPassedAtOnce, step.length);
    if (has_bar && stride == 1 && stop - i == kPassedAtOnce &&
        !MayBeat(row + i, row[kth->position], step.largest)) {
      i = stop;
    }
    for (; i < stop; ++i) {
      const uint64_t key =
          SortKey(ReadHeld(row + i * stride, step.held, unit), step.held, step.largest);
      if (has_bar && key >= kth->key) continue;
      *end++ = {key, i};
      if (end - room < step.candidates()) continue;
      std::nth_element(room, kth, end);
      end = kth + 1;
      has_bar = true;
    }
  }
  std::nth_element(room, kth, end);
  std::sort(room, kth);
}

}  // namespace

void RunStep(const TopKStep& step, const Batch& batch) {
  const int64_t unit = batch.wide ? VectorLanes() : 1;
  const int64_t stride = WordsPerElement(step.held) * unit;
  // One stream at a time uses the first arena's.
  auto* room = reinterpret_cast<Candidate*>(batch.arena + step.scratch);
  for (int stream = 0; stream < batch.streams; ++stream) {
    float* arena = batch.Home(stream);
    for (int64_t row = 0; row < step.rows; ++row) {
      const float* x = arena + step.x + row * step.length * stride;
      SelectBest(step, x, unit, room);
      for (int64_t i = 0, out = row * step.k; i < step.k; ++i, ++out) {
        const Datum value = ReadHeld(x + room[i].position * stride, step.held, unit);
        WriteHeld(value, arena + step.values + out * stride, step.held, unit);
        arena[step.positions + out * unit] = static_cast<float>(room[i].position);
      }
    }
  }
}

}  // namespace runnel

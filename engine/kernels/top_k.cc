// The best few of a row, in time that is linear in its length whatever its order.
#include <algorithm>
#include <cmath>
#include <functional>

#include "engine/kernels/exact.h"

namespace runnel {
namespace {

// Elements that are passed over at once. The compiler makes vectors of the comparisons.
constexpr int kPassedAtOnce = 16;

// Lies in the arena, as TopKStep::kCandidateWords words.
struct [[gnu::may_alias, gnu::packed]] Candidate {
  uint64_t key;
  int32_t position;

  bool operator<(const Candidate& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};
static_assert(sizeof(Candidate) == TopKStep::kCandidateWords * sizeof(float));

// Whether any of so many floats, times `sign`, is not below `floor`. A NaN is not.
bool ReachesFloor(const float* x, float sign, float floor) {
  int below = 0;
  for (int i = 0; i < kPassedAtOnce; ++i) below += x[i] * sign < floor ? 1 : 0;
  return below != kPassedAtOnce;
}

void KeepBest(const float* __restrict x, float sign, float* __restrict best) {
  for (int i = 0; i < kPassedAtOnce; ++i) {
    const float value = x[i] * sign;
    best[i] = value > best[i] ? value : best[i];
  }
}

// A number that at least k of the floats in `row`, times `sign`, reach, and seldom many more. It
// deals them into columns, and takes the k-th best of the columns' best.
float FirstFloor(const TopKStep& step, const float* row, float sign, float* best) {
  const int32_t columns = 2 * step.candidates() / kPassedAtOnce * kPassedAtOnce;
  if (step.length < 2 * columns) return -INFINITY;
  std::fill_n(best, columns, -INFINITY);
  for (int32_t first = 0; first + columns <= step.length; first += columns) {
    for (int32_t i = 0; i < columns; i += kPassedAtOnce) KeepBest(row + first + i, sign, best + i);
  }
  std::nth_element(best, best + step.k - 1, best + columns, std::greater());
  return best[step.k - 1];
}

// Gathers elements that beat the k-th best so far. When there is no more room, it keeps the best k.
// Leaves those in order at the front of `scratch`.
void SelectBest(const TopKStep& step, const float* row, int64_t unit, float* scratch) {
  auto* room = reinterpret_cast<Candidate*>(scratch);
  const int64_t stride = WordsPerElement(step.held) * unit;
  // Most floats that lie side by side are passed over before they get a key.
  const bool has_floor = stride == 1;
  const float sign = step.largest ? 1 : -1;
  float floor = has_floor ? FirstFloor(step, row, sign, scratch) : 0;
  Candidate* const kth = room + step.k - 1;
  Candidate* end = room;
  bool has_kth = false;
  for (int32_t i = 0; i < step.length;) {
    const int32_t stop = std::min(i + kPassedAtOnce, step.length);
    if (has_floor && stop - i == kPassedAtOnce && !ReachesFloor(row + i, sign, floor)) i = stop;
    for (; i < stop; ++i) {
      if (has_floor && row[i] * sign < floor) continue;
      const uint64_t key =
          SortKey(ReadHeld(row + i * stride, step.held, unit), step.held, step.largest);
      if (has_kth && key >= kth->key) continue;
      *end++ = {key, i};
      if (end - room < step.candidates()) continue;
      std::nth_element(room, kth, end);
      end = kth + 1;
      has_kth = true;
      if (has_floor) floor = std::max(floor, row[kth->position] * sign);
    }
  }
  std::nth_element(room, kth, end);
  std::sort(room, kth);
}

}  // namespace

void RunStep(const TopKStep& step, const ArenaBatch& batch) {
  const int64_t unit = batch.interleaved ? VectorLanes() : 1;
  const int64_t stride = WordsPerElement(step.held) * unit;
  // One stream at a time uses the first arena's.
  float* scratch = batch.arena + step.scratch;
  const auto* room = reinterpret_cast<const Candidate*>(scratch);
  for (int stream = 0; stream < batch.streams; ++stream) {
    float* arena = batch.Home(stream);
    for (int64_t row = 0; row < step.rows; ++row) {
      const float* x = arena + step.x + row * step.length * stride;
      SelectBest(step, x, unit, scratch);
      for (int64_t i = 0, out = row * step.k; i < step.k; ++i, ++out) {
        const Datum value = ReadHeld(x + room[i].position * stride, step.held, unit);
        WriteHeld(value, arena + step.values + out * stride, step.held, unit);
        arena[step.positions + out * unit] = static_cast<float>(room[i].position);
      }
    }
  }
}

}  // namespace runnel

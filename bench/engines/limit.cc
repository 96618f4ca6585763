// Prints the float32 multiply-adds that one core can do in a second. Built for this machine.
#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>

namespace {

#ifdef __AVX512F__
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

double MultiplyAddsPerSecond() {
  // Enough independent sums to hide the instruction's latency, and few enough for the registers.
  constexpr int kSums = 12;
  constexpr int kRounds = 500'000;
  volatile float opaque = 0.5f;
  const Vector factor = Vector{} + opaque;
  std::array<Vector, kSums> sums;
  for (Vector& sum : sums) sum = Vector{} + opaque;

  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < kRounds; ++round) {
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  Vector total = {};
  for (const Vector& sum : sums) total += sum;
  for (int lane = 0; lane < kLanes; ++lane) opaque = total[lane];
  return 1.0 * kSums * kRounds * kLanes / seconds.count();
}

}  // namespace

int main() {
  double best = 0;
  for (int trial = 0; trial < 100; ++trial) best = std::max(best, MultiplyAddsPerSecond());
  std::cout << best << '\n';
}

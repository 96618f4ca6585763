#include "cli/drivers/latencies.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace runnel {
namespace {

TEST(Latencies, QuantilesAreWithinOnePercentAndNeverLow) {
  std::mt19937 random(1);
  std::vector<int64_t> values(10'000);
  Latencies all;
  Latencies other;
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = std::llround(std::exp(std::uniform_real_distribution(0.0, 30.0)(random)));
    (i % 2 == 0 ? all : other).Add(std::chrono::nanoseconds(values[i]));
  }
  all.Merge(other);
  std::sort(values.begin(), values.end());
  for (const double share : {0.0625, 0.25, 0.5, 0.75, 0.9375}) {
    const int64_t exact = values[std::llround(share * 10'000) - 1];
    EXPECT_GE(all.Quantile(share).count(), exact);
    EXPECT_LE(all.Quantile(share).count(), exact + exact / 100);
  }
  EXPECT_EQ(all.Quantile(1).count(), values.back());
  EXPECT_EQ(Latencies().Quantile(0.5).count(), 0);
}

}  // namespace
}  // namespace runnel

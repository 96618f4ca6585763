#include "engine/runtime/plan_cache.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <stdexcept>
#include <thread>

namespace runnel {
namespace {

auto Is(int wanted) {
  return [wanted](int entry) { return entry == wanted; };
}

auto Making(int entry) {
  return [entry] { return std::make_shared<int>(entry); };
}

TEST(PlanCacheTest, DropsTheLeastRecentlyUsed) {
  PlanCache<int> cache(2);
  for (const int entry : {1, 2, 1, 3}) cache.FindOrMake("", Is(entry), Making(entry));
  EXPECT_NE(cache.Find(Is(1)), nullptr);
  EXPECT_EQ(cache.Find(Is(2)), nullptr);
  EXPECT_NE(cache.Find(Is(3)), nullptr);
}

TEST(PlanCacheTest, SlowEntryIsMadeOnceAndBlocksNoOther) {
  PlanCache<int> cache(4);
  std::latch started(1);
  std::latch released(1);
  std::atomic<int> times_made = 0;
  const auto make_slowly = [&] {
    if (++times_made == 1) started.count_down();
    released.wait();
    return std::make_shared<int>(1);
  };
  {
    std::vector<std::jthread> crowd(4);
    for (std::jthread& thread : crowd) {
      thread = std::jthread([&] { EXPECT_EQ(*cache.FindOrMake("1", Is(1), make_slowly), 1); });
    }
    started.wait();
    EXPECT_EQ(cache.Find(Is(1)), nullptr);
    EXPECT_EQ(*cache.FindOrMake("2", Is(2), Making(2)), 2);
    released.count_down();
  }
  EXPECT_EQ(times_made, 1);
}

TEST(PlanCacheTest, FailureFreesTheKey) {
  PlanCache<int> cache(1);
  const auto fail = []() -> std::shared_ptr<int> { throw std::runtime_error("no"); };
  EXPECT_THROW(cache.FindOrMake("1", Is(1), fail), std::runtime_error);
  EXPECT_EQ(*cache.FindOrMake("1", Is(1), Making(1)), 1);
}

}  // namespace
}  // namespace runnel

#include "engine/values/strided.h"

#include <gtest/gtest.h>

#include <random>

#include "engine/algebra/movement.h"

namespace runnel {
namespace {

std::vector<int64_t> Listed(const Strided& offsets) {
  std::vector<int64_t> list;
  offsets.ForEach(0, offsets.size(), [&](int64_t offset) { list.push_back(offset); });
  return list;
}

// Part of an array of `size` elements in some shape: sliced, perhaps backwards, transposed, and
// perhaps broadcast.
Strided AnyViewOf(int64_t size, std::mt19937& random) {
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  Shape shape;
  for (int64_t left = size; left > 1; left /= shape.back()) {
    shape.push_back(2 + below(left - 1));
    while (left % shape.back() != 0) --shape.back();
  }
  const std::vector<int64_t> strides = Strides(shape);
  std::vector<Strided::Axis> axes(below(2), {2, 0});
  int64_t first = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_whole = below(2) == 0;
    const int64_t start = is_whole ? 0 : below(shape[axis]);
    const int64_t step = is_whole ? 1 : 1 + below(3);
    const int64_t count = (shape[axis] - start + step - 1) / step;
    const bool backwards = below(4) == 0;
    first += (start + (backwards ? (count - 1) * step : 0)) * strides[axis];
    axes.push_back({count, (backwards ? -step : step) * strides[axis]});
  }
  std::ranges::shuffle(axes, random);
  return {first, axes};
}

TEST(StridedTest, EqualListsCompareEqual) {
  EXPECT_EQ(Strided(5, {2, 1, 3}, {3, 99, 1}), Strided::Run(5, 6));
  EXPECT_EQ(Strided(5, {2, 3}, {0, 0}), Strided(5, {Strided::Axis{6, 0}}));
  EXPECT_EQ(Strided(5, {2, 0}, {7, 1}), Strided::Run(0, 0));
}

TEST(StridedTest, ASliceOfATransposeIsStridedAndTheMiddleOfItsListIsNot) {
  const Strided transposed(0, {4, 6}, {1, 4});
  EXPECT_EQ(transposed.At({7, {2, 3}, {6, 2}}), Strided(5, {2, 3}, {1, 8}));
  EXPECT_EQ(transposed.At({0, {6, 4}, {1, 6}}), Strided::Run(0, 24));
  EXPECT_EQ(transposed.At(Strided::Run(4, 5)), std::nullopt);
}

TEST(StridedTest, AViewOfAViewListsWhatIndexingWould) {
  std::mt19937 random(1);
  int composed = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Strided outer = AnyViewOf(360, random);
    const Strided inner = AnyViewOf(outer.size(), random);
    const std::vector<int64_t> list = Listed(outer);
    ASSERT_EQ(outer.low(), std::ranges::min(list));
    ASSERT_EQ(outer.high(), std::ranges::max(list));
    std::vector<int64_t> expected = Listed(inner);
    for (int64_t& at : expected) {
      ASSERT_EQ(outer[at], list[at]);
      at = list[at];
    }
    const std::optional<Strided> both = outer.At(inner);
    if (!both) continue;
    ++composed;
    ASSERT_EQ(Listed(*both), expected) << "trial " << trial;
  }
  EXPECT_GT(composed, 1000);
}

}  // namespace
}  // namespace runnel

#include "engine/values/index_list.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/movement.h"
#include "engine/algebra/products.h"
#include "tests/engine/program_harness.h"

namespace runnel {
namespace {

using Indices = std::vector<int32_t>;

TEST(IndexListTest, StridesAreFoundHoweverAListCameAbout) {
  EXPECT_TRUE(IndexList(Indices{4, 5, 6}).IsRange());
  EXPECT_TRUE(IndexList(Indices{4, 4, 4}).IsRepeat());
  EXPECT_EQ(IndexList(Indices{9, 7, 19, 17, 29, 27}).strided(), Strided(9, {3, 2}, {10, -2}));
  EXPECT_EQ(IndexList(Indices{9, 7, 19, 17, 29, 28}).strided(), std::nullopt);
  EXPECT_TRUE(IndexList::Join({IndexList::Range(5, 4000), IndexList::Range(4005, 9)}, 1).IsRange());
}

TEST(IndexListTest, AJoinEqualsItsIndicesInAnyForm) {
  const IndexList join =
      IndexList::Join({IndexList::Range(0, 900), IndexList::Range(5000, 900)}, 3);
  ASSERT_FALSE(join.parts().empty());
  EXPECT_EQ(join, IndexList::Offsets({3, 2, 300}, {300, 5000, 1}));
  EXPECT_NE(join, IndexList::Offsets({2, 900}, {5000, 1}));
}

// Each step is done to a list, and to a plain vector beside it.
TEST(IndexListTest, AnyChainOfStepsGivesWhatAVectorWould) {
  std::mt19937 random(1);
  const auto below = [&](int64_t bound) { return static_cast<int32_t>(random() % bound); };
  for (int trial = 0; trial < 200; ++trial) {
    IndexList list = IndexList::Offsets({6, 8, 30}, {below(300), below(3), below(20) - 5});
    Indices plain = list.ToVector();
    for (int step = 0; step < 12; ++step) {
      const int64_t size = list.size();
      Indices next;
      if (const int kind = below(5); kind == 0) {
        const int32_t amount = below(100) - 50;
        list = list.Plus(amount);
        for (const int32_t index : plain) next.push_back(index + amount);
      } else if (kind == 1) {
        list = list.SortingOrder();
        next.resize(size);
        std::iota(next.begin(), next.end(), 0);
        std::ranges::stable_sort(next, {}, [&](int32_t i) { return plain[i]; });
      } else if (kind == 2) {
        const IndexList positions = IndexList::Offsets({size / 6, 3, 2}, {1, size / 3, below(2)});
        list = list.At(positions);
        for (const int32_t at : positions.ToVector()) next.push_back(plain[at]);
      } else if (kind == 3 && size < 4000) {
        list = list.Spread(2, 7);
        for (const int32_t index : plain) next.insert(next.end(), {index, index + 7});
      } else {
        const int64_t blocks = 1 + below(3);
        list = IndexList::Join({IndexList::Repeat(-1, 6), list}, blocks);
        for (int64_t i = 0; i < size; ++i) {
          if (i % (size / blocks) == 0) next.insert(next.end(), 6 / blocks, -1);
          next.push_back(plain[i]);
        }
      }
      plain = std::move(next);
      const int32_t at = below(list.size());
      ASSERT_EQ(list[at], plain[at]);
      ASSERT_EQ(list.ToVector(), plain) << "trial " << trial << ", step " << step;
      ASSERT_EQ(list.low(), std::ranges::min(plain));
      ASSERT_EQ(list.high(), std::ranges::max(plain));
    }
  }
}

TEST(IndexListTest, AGridKnowsWhatItReads) {
  for (const int64_t stride : {1, 2, 3}) {
    const Grid grid{Slots::Range(1, 3 * 20 * 23),
                    {3, 20, 23},
                    IndexList::Offsets({6, 7}, {23 * stride, stride}).Plus(24),
                    Offsets({2, 2, 2}, {20 * 23, 2 * 23, 1})};
    std::vector<char> read(grid.source.size());
    Indices elements;
    for (const int32_t row : grid.rows.ToVector()) {
      for (const int32_t column : grid.columns) {
        read[row + column] = 1;
        elements.push_back(1 + row + column);
      }
    }
    EXPECT_EQ(grid.ElementsRead(), read);
    EXPECT_EQ(grid.Elements().ToVector(), elements);
  }
}

TEST(IndexListTest, LoweringAPaddedConvolutionWritesNoListOut) {
  Builder builder = NewBuilder();
  Value x = Concat(builder,
                   {NewInput(builder, {1, 3, 720, 1280}),
                    Transpose(builder, NewInput(builder, {1, 720, 1280, 5}), {0, 3, 1, 2})},
                   1);
  for (const int axis : {2, 3}) x = Pad(builder, x, axis, 1, 1, Value::Scalar(0));
  EXPECT_FALSE(x.slots().parts().empty());
  const Value taps = Value::Floats({4, 8, 3, 3}, std::vector<float>(288, 1));
  const Value y = Convolve(builder, x, taps, {{1, 1}, {1, 1}}, 1);
  Apply(builder, MapOp::kAdd, {y, Value::Floats({4, 1, 1}, {1, 2, 3, 4})});
  const Program program = std::move(builder).Finish();
  for (const Slots* operand : Operands(program.operations.back().primitive)) {
    EXPECT_TRUE(operand->strided().has_value());
  }
}

RUNNEL_ON_EVERY_TARGET(LargeImages);

// Large enough that joins are kept as such.
TEST_P(LargeImages, JoinedPaddedAndTransposedOnesAreComputedRight) {
  for (const int64_t channels : {3, 16, 20}) {
    Builder builder = NewBuilder();
    const auto convolve = [&](Value x, int64_t outputs, int64_t groups, int64_t stride) {
      for (const int axis : {2, 3}) x = Pad(builder, x, axis, 1, 1, Value::Scalar(0));
      return Convolve(builder, x, Weights({outputs, x.shape()[1] / groups, 3, 3}, 0.2F),
                      {{stride, stride}, {1, 1}}, groups);
    };
    const Value h = NewInput(builder, {1, channels, 6, 37});
    const Value x = convolve(NewInput(builder, {1, 2, 12, 74}), channels, 1, 2);
    const Value gates = convolve(Concat(builder, {x, h}, 1), 2 * channels, 1, 1);
    const Value gated =
        Apply(builder, MapOp::kMul, {Slice(builder, gates, 1, channels, channels), h});
    const Value scaled = Apply(builder, MapOp::kMul,
                               {convolve(x, channels, channels, 1), Weights({channels, 1, 1})});
    ExpectRight(Returning(builder, {Apply(builder, MapOp::kAdd, {gated, scaled}),
                                    Slice(builder, gates, 3, 36, 18, -2)}));
  }
}

}  // namespace
}  // namespace runnel

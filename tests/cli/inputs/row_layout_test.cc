#include "cli/inputs/row_layout.h"

#include <gmock/gmock.h>

namespace runnel {
namespace {

constexpr int64_t kAny = kAnySize;

TEST(RowLayout, RowsGoAlongTheAxisThatLeavesRoomForTheColumns) {
  struct Case {
    TensorInfo input;
    int64_t columns;
    Shape shape;
    int64_t rows;
  };
  const Case cases[] = {
      {{.shape = {1, 320}}, 1, {1, 320}, 320},
      {{.shape = {1, 60}}, 60, {1, 60}, 1},
      {{.shape = {2, 3}}, 6, {2, 3}, 1},
      {{.shape = {}}, 1, {}, 1},
      {{.shape = {1, 50, 112}}, 112, {1, 50, 112}, 50},
      {{.shape = {1, 3, 40}}, 3, {1, 3, 40}, 40},
      {{.shape = {kAny, 30, 17}}, 17, {1, 30, 17}, 30},
      {{.shape = {1, kAny, 4}}, 4, {1, kAny, 4}, kAny},
      {{.shape = {kAny, kAny, 4}, .time_axis = 0}, 4, {7, 1, 4}, 7},
      {{.shape = {1, 3, 40}, .window = 40, .channels = 3, .hop = 10}, 3, {10, 3}, 10},
  };
  for (const Case& each : cases) {
    SCOPED_TRACE(ShapeText(each.input.shape));
    const absl::StatusOr<RowLayout> layout = LayOutRows(each.input, each.columns, 7);
    ASSERT_TRUE(layout.ok()) << layout.status();
    EXPECT_EQ(layout->shape, each.shape);
    EXPECT_EQ(layout->rows(), each.rows);
  }
}

TEST(RowLayout, ASquareInputNeedsItsTimeAxisOrTheUsersWord) {
  EXPECT_THAT(LayOutRows({.shape = {1, 6, 6}}, 6, 1).status().ToString(),
              testing::HasSubstr("--row-axis 1 or --row-axis 2"));
  EXPECT_EQ(LayOutRows({.shape = {1, 6, 6}}, 6, 1, /*row_axis=*/2)->axis, 2);
  EXPECT_EQ(LayOutRows({.shape = {1, 6, 6}, .time_axis = 2}, 6, 1)->axis, 2);
}

TEST(RowLayout, NothingIsGuessed) {
  EXPECT_THAT(LayOutRows({.shape = {1, 320}}, 2, 1).status().ToString(),
              testing::HasSubstr("2 columns or channels"));
  EXPECT_THAT(LayOutRows({.shape = {kAny, kAny, 4}}, 4, 1).status().ToString(),
              testing::HasSubstr("any free axis"));
}

}  // namespace
}  // namespace runnel

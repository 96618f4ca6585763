#include "formats/array.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "formats/table.h"

namespace runnel {
namespace {

// The elements of `array` as `type`, as the command prints them, or the error.
std::string TextAs(const Array& array, DataType type) {
  const absl::StatusOr<Array> converted = Convert(array, type);
  if (!converted.ok()) return std::string(converted.status().message());
  std::string text;
  for (size_t at = 0; at < converted->bytes.size(); at += ByteSize(type)) {
    AppendNumber(ReadDatum(type, &converted->bytes[at]), type, text += text.empty() ? "" : " ");
  }
  return text;
}

TEST(Array, IdsAndTimesKeepEveryDigit) {
  const Array ids = *ParseTable("id\n9007199254740993\n-2147483649\n", {});
  EXPECT_EQ(TextAs(ids, DataType::kInt64), "9007199254740993 -2147483649");
  const Array times = *ParseTable("time\n1700000001\n1700000001.25\n", {});
  EXPECT_EQ(TextAs(times, DataType::kFloat64), "1700000001 1700000001.25");
  const Array seconds = OwningArray(DataType::kInt32, {1}, std::vector<int32_t>{1700000001});
  EXPECT_EQ(TextAs(seconds, DataType::kInt64), "1700000001");
  EXPECT_EQ(TextAs(seconds, DataType::kFloat64), "1700000001");
  EXPECT_EQ(TextAs(*ParseTable("x\n0.1\n", {}), DataType::kFloat32), "0.1");
}

TEST(Array, AValueThatAnIntegerTypeLacksIsAnError) {
  const std::vector<std::pair<const char*, DataType>> cases = {{"2147483648", DataType::kInt32},
                                                               {"-1", DataType::kUint64},
                                                               {"2", DataType::kBool},
                                                               {"1.5", DataType::kInt64},
                                                               {"1e+17", DataType::kInt64}};
  for (const auto& [cell, type] : cases) {
    EXPECT_THAT(TextAs(*ParseTable(std::string("x\n0\n") + cell, {}), type),
                testing::StartsWith(std::string("element 1 is ") + cell + ", which does not fit"));
  }
}

}  // namespace
}  // namespace runnel

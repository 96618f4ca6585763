#include "formats/table.h"

#include <gmock/gmock.h>

namespace runnel {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Case {
  const char* text;
  std::vector<std::string> columns;
  const char* error;
};

TEST(Table, FilesAsPeopleSaveThemGiveTheSameNumbers) {
  const Case cases[] = {
      {"1.5,-2\n3,400\n"},
      {"a,b\r\n1.5,-2\r\n3,400"},
      {"a,b\r1.5,-2\r3,400\r"},
      {"\xEF\xBB\xBF"
       "1.5,-2\n\n  \n3,400\n,\n,\n"},
      {"a\tb\n1.5\t-2\n3\t4e2\n"},
      {"sep=;\na;b\n1,5;-2\n+3;400\n"},
      {"a,b\n\"1,5\",-2\n3,400\n"},
      {"  1.5   -2.0 \n  3.0  400.0 \n"},
      {"\"a\",\"b, or \"\"c\"\"\nand more\"\n\"1.5\", \"-2\"\n3 , 400,\n"},
      {"Plant 7, line 2\nRows,2,of,3\n\na,b\nm/s,bar\n1.5,-2\n3,400\n"},
      {"time,B ,a\nunit,x,y\n10:00,-2,1.5\n10:01,400,3\n", {"A", "b"}},
      {"x,1.5,-2\ny,3,400\n", {"2", "3"}},
      {",\nPlant 7,\n,\nNa,K\n-,mg\n\n1.5,-2\n3,400\n"},
      {"Plant 7\n10:00,1.5,-2\n10:01,3,400\n", {"2", "3"}},
  };
  for (const Case& each : cases) {
    SCOPED_TRACE(each.text);
    const absl::StatusOr<Array> table = ParseTable(each.text, each.columns);
    ASSERT_TRUE(table.ok()) << table.status();
    EXPECT_THAT(table->shape, ElementsAre(2, 2));
    EXPECT_THAT(Floats({table->type, table->shape, table->bytes}), ElementsAre(1.5, -2, 3, 400));
  }
}

TEST(Table, ANameWithSpacesDoesNotSplitOneColumn) {
  EXPECT_THAT(ParseTable("flow in litres\n1\n", {})->shape, ElementsAre(1, 1));
}

TEST(Table, OneColumnMayEndInBlankLinesOrHaveDoubledReturns) {
  EXPECT_THAT(ParseTable("Na\r\r\n1\r\r\n2\r\r\n\n\n", {})->shape, ElementsAre(2, 1));
}

TEST(Table, ARowWithNoReadingsNeverVanishes) {
  const Case cases[] = {
      {"a,b\n1,2\n,\n3,4\n", {}, "line 3 has only empty cells"},
      {"a\tb\n\n\t\n3\t4\n", {}, "line 3 has only empty cells"},
      {";\n1;2\n3;4\n", {}, "line 1 has only empty cells"},
      {"a\n1\n\n3\n", {}, "line 3 has only empty cells"},
      {"a\n\"\"\n3\n", {}, "line 2 has only empty cells"},
      {"a,b\nNA,NA\n3,4\n", {}, "line 2, column 1: expected a finite number, but found 'NA'"},
      {"NA,NA\n3,4\n", {}, "line 1, column 1"},
      {"a,b\n#DIV/0!,\nnull,None\n3,4\n", {}, "line 2, column 1"},
      {"a\n?\n3\n", {}, "line 2, column 1"},
      {"site,a\nnorth,\nsouth,3\n", {"a"}, "line 2, column 2"},
      {"time,a\n10:00,offline\n10:01,3\n", {"a"}, "line 2, column 2"},
  };
  for (const Case& each : cases) {
    EXPECT_THAT(ParseTable(each.text, each.columns).status().ToString(), HasSubstr(each.error))
        << each.text;
  }
}

TEST(Table, WhatIsDamagedOrAmbiguousIsNamed) {
  const Case cases[] = {
      {"a,b\n", {}, "no rows of numbers"},
      {"a,b\nn/a,2\n3,4\n", {}, "line 2, column 1: expected a finite number, but found 'n/a'"},
      {"a,b\r\n1,2\r\n3,NaN\r\n", {}, "line 3, column 2"},
      {"a,b\n1\n3,4\n5,6\n", {}, "line 2, column 2: expected a finite number, but found nothing"},
      {"a,b\n1,\n3,\n", {}, "line 2, column 2"},
      {"a,b\n1,2\n3,4\n5,6,7\n", {}, "line 4 has 3 cells; expected 2"},
      {"a;b\n1,234;2\n", {}, "line 2: the comma in '1,234'"},
      {"a;b\n1,5;2.5\n", {}, "could mark decimals or thousands"},
      {"0,1,2\n4,5,6\n", {}, "could be data or column numbers"},
      {"t,a\nx,1\nTotal,1\n", {"a"}, "line 3 holds totals"},
      {"a,b\n1,2\n", {"c"}, "no column 'c' among its 2: a, b"},
      {"a,A\n1,2\n", {"a"}, "names two columns"},
  };
  for (const Case& each : cases) {
    EXPECT_THAT(ParseTable(each.text, each.columns).status().ToString(), HasSubstr(each.error));
  }
  EXPECT_THAT(ParseTable({"\xFF\xFE"
                          "1\0",
                          4},
                         {})
                  .status()
                  .ToString(),
              HasSubstr("UTF-16"));
}

}  // namespace
}  // namespace runnel

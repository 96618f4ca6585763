#include "engine/analysis/pinned_value.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>

#include "engine/program/error.h"
#include "engine/program/fold.h"

namespace runnel {
namespace {

std::optional<float> ParseFloat(absl::string_view word, DataType type) {
  float value = 0;
  if (!absl::SimpleAtof(word, &value)) return std::nullopt;
  value = RoundTo(type, value);
  return std::isfinite(value) ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> ParseInteger(absl::string_view word, DataType type) {
  if (bool flag = false; type == DataType::kBool) {
    return absl::SimpleAtob(word, &flag) ? std::optional<int64_t>(flag) : std::nullopt;
  }
  int64_t value = 0;
  const IntegerRange range = RangeOf(type);
  if (!absl::SimpleAtoi(word, &value) || value < range.low || value > range.high) {
    return std::nullopt;
  }
  return value;
}

Shape ShapeFor(Shape shape, int64_t count) {
  const auto last_free = std::find(shape.rbegin(), shape.rend(), kAnySize);
  std::ranges::replace(shape, kAnySize, 1);
  if (last_free != shape.rend()) {
    *last_free = std::max<int64_t>(1, count / std::max<int64_t>(1, ElementCount(shape)));
  }
  return shape;
}

template <class Number>
std::vector<Number> ParseAll(const Declaration& input, const std::vector<absl::string_view>& words,
                             int64_t count,
                             std::optional<Number> (*parse)(absl::string_view, DataType)) {
  std::vector<Number> numbers;
  for (const absl::string_view word : words) {
    const std::optional<Number> number = parse(absl::StripAsciiWhitespace(word), input.type);
    if (!number) {
      Refuse("--set: input '", input.name, "' holds ", std::string(TypeName(input.type)), ", and '",
             word, "' is not such a value");
    }
    numbers.push_back(*number);
  }
  numbers.resize(count, Number{numbers.front()});
  return numbers;
}

}  // namespace

Value ParsePinnedValue(const Declaration& input, const std::optional<Shape>& shape,
                       const std::string& text, int64_t max_elements) {
  const std::vector<absl::string_view> words = absl::StrSplit(text, ',');
  const int64_t given = std::ssize(words);
  const Shape allowed = shape.value_or(given == 1 ? Shape() : Shape{given});
  const Shape filled = ShapeFor(allowed, given);
  const int64_t count = ElementCount(filled);
  if (given != 1 && given != count) {
    Refuse("--set: input '", input.name, "' has shape ", ShapeText(allowed), ", which ", given,
           " numbers do not fill; give one number, or one for each element");
  }
  if (count > max_elements) {
    throw LimitError(absl::StrCat("--set: input '", input.name, "' has ", count,
                                  " elements; the limit is ", max_elements));
  }
  return IsFloat(input.type)
             ? Value::Floats(filled, ParseAll(input, words, count, ParseFloat), input.type)
             : Value::Ints(filled, ParseAll(input, words, count, ParseInteger), input.type);
}

}  // namespace runnel

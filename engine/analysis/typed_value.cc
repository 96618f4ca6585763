#include "engine/analysis/typed_value.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>

#include "engine/error.h"
#include "engine/values/fold.h"

namespace runnel {
namespace {

std::optional<Datum> ParseFloat(absl::string_view word, DataType type, bool may_be_infinite) {
  double typed = 0;
  if (!absl::SimpleAtod(word, &typed)) return std::nullopt;
  if (std::isinf(typed) && may_be_infinite) return DatumOf(typed);
  // By way of a double, it would be rounded twice.
  if (float value = 0; !IsExact(type) && absl::SimpleAtof(word, &value)) {
    typed = RoundTo(type, value);
  }
  return std::isfinite(typed) ? std::optional(DatumOf(typed)) : std::nullopt;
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

template <class Number, class Parse>
std::vector<Number> ParseAll(const std::string& subject, DataType type,
                             const std::vector<absl::string_view>& words, int64_t count,
                             Parse parse) {
  std::vector<Number> numbers;
  for (const absl::string_view word : words) {
    const std::optional<Number> number = parse(absl::StripAsciiWhitespace(word), type);
    if (!number) {
      Refuse(subject, " holds ", std::string(TypeName(type)), ", and '", word,
             "' is not such a value");
    }
    numbers.push_back(*number);
  }
  numbers.resize(count, Number{numbers.front()});
  return numbers;
}

}  // namespace

Value ParseValue(const std::string& subject, DataType type, const std::optional<Shape>& shape,
                 const std::string& text, const ValueRules& rules) {
  const std::vector<absl::string_view> words = absl::StrSplit(text, ',');
  const int64_t given = std::ssize(words);
  const Shape allowed = shape.value_or(given == 1 ? Shape() : Shape{given});
  const Shape filled = ShapeFor(allowed, given);
  const int64_t count = ElementCount(filled);
  if (given != 1 && given != count) {
    Refuse(subject, " has shape ", ShapeText(allowed), ", which ", given,
           " numbers do not fill; give one number, or one for each element");
  }
  if (count > rules.max_elements) {
    throw LimitError(
        absl::StrCat(subject, " has ", count, " elements; the limit is ", rules.max_elements));
  }
  if (!IsFloat(type)) {
    return Value::Ints(filled, ParseAll<int64_t>(subject, type, words, count, ParseInteger), type);
  }
  const auto parse = [&](absl::string_view word, DataType as) {
    return ParseFloat(word, as, rules.may_be_infinite);
  };
  return Value::FromData(filled, ParseAll<Datum>(subject, type, words, count, parse), type);
}

}  // namespace runnel

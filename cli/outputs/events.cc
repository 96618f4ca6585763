#include "cli/outputs/events.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>

#include "formats/file.h"

#include "cli/outputs/text.h"

namespace runnel {
namespace {

// An empty line would end a subtitle.
std::string CaptionLine(const Json& caption) {
  return absl::StrReplaceAll(caption["text"].get<std::string>(), {{"\r", " "}, {"\n", " "}});
}

// "00:01:02,500 --> 00:01:04,000"
std::string CaptionTimes(const Json& caption, char decimal_mark) {
  const auto clock = [&](const char* key) {
    const int64_t milliseconds = std::llround(1000 * caption[key].get<double>());
    const int64_t seconds = milliseconds / 1000;
    return absl::StrFormat("%02d:%02d:%02d%c%03d", seconds / 3600, seconds / 60 % 60, seconds % 60,
                           decimal_mark, milliseconds % 1000);
  };
  return clock("start") + " --> " + clock("end");
}

}  // namespace

absl::StatusOr<std::vector<Json>> ParseEvents(const TensorView& output) {
  std::vector<Json> events;
  const std::string text(AsText(output.bytes));
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    events.push_back(Json::parse(line.begin(), line.end(), nullptr, /*allow_exceptions=*/false));
    if (!events.back().is_object()) {
      return absl::DataLossError(absl::StrCat("an event is not a JSON object: ", line));
    }
  }
  return events;
}

std::string AsJsonLines(std::span<const Json> events) {
  std::string text;
  for (const Json& event : events) absl::StrAppend(&text, JsonText(event), "\n");
  return text;
}

std::string AsCsv(std::span<const Json> events, const Json& example) {
  std::vector<std::string> keys;
  for (const Json& event : events.empty() ? std::span(&example, 1) : events) {
    for (const auto& item : event.items()) {
      if (std::ranges::count(keys, item.key()) == 0) keys.push_back(item.key());
    }
  }
  std::vector<std::string> cells(keys.size());
  std::ranges::transform(keys, cells.begin(), CsvCell);
  std::string text = absl::StrJoin(cells, ",") + "\n";
  for (const Json& event : events) {
    std::ranges::transform(keys, cells.begin(), [&](const std::string& key) {
      const Json value = event.value(key, Json(""));
      return CsvCell(value.is_string() ? value.get<std::string>() : JsonText(value));
    });
    absl::StrAppend(&text, absl::StrJoin(cells, ","), "\n");
  }
  return text;
}

bool IsCaption(const Json& event) {
  return event.value("start", Json()).is_number() && event.value("end", Json()).is_number() &&
         event.value("text", Json()).is_string();
}

std::string AsPlainText(std::span<const Json> captions) {
  std::string text;
  for (const Json& caption : captions) absl::StrAppend(&text, CaptionLine(caption), "\n");
  return text;
}

std::string AsSubRip(std::span<const Json> captions) {
  std::string text;
  for (int number = 0; const Json& caption : captions) {
    absl::StrAppend(&text, ++number, "\n", CaptionTimes(caption, ','), "\n", CaptionLine(caption),
                    "\n\n");
  }
  return text;
}

std::string AsWebVtt(std::span<const Json> captions) {
  std::string text = "WEBVTT\n\n";
  for (const Json& caption : captions) {
    absl::StrAppend(
        &text, CaptionTimes(caption, '.'), "\n",
        absl::StrReplaceAll(CaptionLine(caption), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}}),
        "\n\n");
  }
  return text;
}

}  // namespace runnel

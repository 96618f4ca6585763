#include "server/log/log.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <array>
#include <nlohmann/json.hpp>
#include <span>

#include "pipeline/shown_text.h"

namespace runnel {
namespace {

// Of the line that this thread is writing. spdlog has no way to hand them to its formatter.
thread_local std::span<const LogField> line_fields;

// Escapes line ends and control characters, so that a name cannot forge a line; and in a field
// quotes, so that it cannot forge another.
std::string TextLine(const std::string& time, const std::string& level, const std::string& text) {
  std::string line =
      absl::StrReplaceAll(absl::Utf8SafeCEscape(text), {{"\\'", "'"}, {"\\\"", "\""}});
  for (const auto& [name, value] : line_fields) {
    if (const auto* number = std::get_if<uint64_t>(&value)) {
      absl::StrAppend(&line, " ", name, "=", *number);
    } else {
      const std::string escaped = absl::Utf8SafeCEscape(std::get<std::string>(value));
      absl::StrAppend(&line, " ", name, "=\"", absl::StrReplaceAll(escaped, {{"\\'", "'"}}), "\"");
    }
  }
  return absl::StrCat(time, " ", level, " ", line, "\n");
}

std::string JsonLine(const std::string& time, const std::string& level, const std::string& text) {
  nlohmann::ordered_json line = {{"time", time}, {"level", level}, {"message", text}};
  for (const LogField& field : line_fields) {
    std::visit([&](const auto& value) { line[field.name] = value; }, field.value);
  }
  return line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

class LineFormatter : public spdlog::formatter {
 public:
  explicit LineFormatter(LogFormat format) : format_(format) {}

  void format(const spdlog::details::log_msg& event, spdlog::memory_buf_t& out) override {
    const std::string time =
        absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(event.time), absl::UTCTimeZone());
    const auto level = spdlog::level::to_string_view(event.level);
    const std::string line = EscapeWideControls((format_ == LogFormat::kJson ? JsonLine : TextLine)(
        time, {level.begin(), level.end()}, {event.payload.begin(), event.payload.end()}));
    out.append(line.data(), line.data() + line.size());
  }

  std::unique_ptr<formatter> clone() const override {
    return std::make_unique<LineFormatter>(format_);
  }

 private:
  LogFormat format_;
};

}  // namespace

void StartLog(const LogOptions& options) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  const auto logger = spdlog::stderr_logger_mt("runnel");
  logger->set_formatter(std::make_unique<LineFormatter>(options.format));
  logger->set_level(kLevels.at(static_cast<size_t>(options.level)));
  spdlog::set_default_logger(logger);
}

void Warn(const std::string& message, const std::vector<LogField>& fields) {
  line_fields = fields;
  spdlog::warn("{}", message);
  line_fields = {};
}

}  // namespace runnel

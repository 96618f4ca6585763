// The log: one line on standard error for each event. Write to it through spdlog's default logger,
// and never write a secret or a tensor's data.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace runnel {

enum class LogFormat : uint8_t { kText, kJson };
enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };

struct LogOptions {
  LogFormat format = LogFormat::kText;
  LogLevel level = LogLevel::kInfo;
};

// Call before any other thread logs.
void StartLog(const LogOptions& options);

struct LogField {
  std::string name;
  std::variant<std::string, uint64_t> value;
};

// In JSON each field has a key of its own. In text they follow the message, as name="value".
void Warn(const std::string& message, const std::vector<LogField>& fields);

}  // namespace runnel

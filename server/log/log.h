// The log: one line on standard error for each event. Write to it through spdlog's default logger,
// and never write a secret or a tensor's data.
#pragma once

#include <cstdint>

namespace runnel {

enum class LogFormat : uint8_t { kText, kJson };
enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };

struct LogOptions {
  LogFormat format = LogFormat::kText;
  LogLevel level = LogLevel::kInfo;
};

// Call before any other thread logs.
void StartLog(const LogOptions& options);

}  // namespace runnel

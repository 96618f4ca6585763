#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "server/store/options.h"

namespace runnel {

// redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]. An error never repeats the text, which may
// hold a password.
absl::StatusOr<RedisAddress> ParseRedisUrl(const std::string& url);

}  // namespace runnel

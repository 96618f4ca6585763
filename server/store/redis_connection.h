// A blocking connection to Redis.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <vector>

#include "server/store/options.h"

struct redisContext;

namespace runnel {

// Words go as they are, never through a format or a parser.
using RedisCommand = std::vector<std::string>;
// A list's items, or any other reply as a list of one. A number is text, and nil is empty.
using RedisReply = absl::StatusOr<std::vector<std::string>>;

// For one thread at a time. No wait is longer than the options' timeout.
class RedisConnection {
 public:
  explicit RedisConnection(StoreOptions options);

  // Connects and logs in, if need be. FAILED_PRECONDITION means that the settings are wrong, and
  // UNAVAILABLE that Redis did not answer.
  absl::Status Open();
  // Sends all the commands at once on an open connection, and returns a reply for each. A command
  // whose reply is UNAVAILABLE may still run.
  std::vector<RedisReply> Run(const std::vector<RedisCommand>& commands);

  // HOST:PORT
  std::string name() const;

 private:
  absl::Status LogIn();
  RedisReply ReadReply();
  // Closes the connection, and returns the cause.
  absl::Status Break();

  const StoreOptions options_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace runnel

// Where the shared store is.
#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace runnel {

struct RedisAddress {
  std::string host;
  int port = 6379;
  int database = 0;
  std::string user;
  std::string password;
};

struct StoreOptions {
  // Unset keeps sequences in this process's memory.
  std::optional<RedisAddress> redis;
  // Read at each connection, so that the password can rotate. Overrides the address's.
  std::string password_file;
  // A stored sequence that gets no request for this long is forgotten.
  std::chrono::milliseconds expiry = std::chrono::minutes(10);
  // For connecting, and for each answer.
  std::chrono::milliseconds timeout = std::chrono::seconds(1);
};

}  // namespace runnel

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
  bool tls = false;
};

struct StoreOptions {
  // Unset keeps keys and sequences in this process's memory.
  std::optional<RedisAddress> redis;
  // Files are read at each connection, so that they can rotate. This overrides the address's.
  std::string password_file;
  // For TLS. With no authorities, the system's are trusted.
  std::string ca_file;
  std::string certificate_file;
  std::string key_file;
  // A stored sequence that gets no request for this long is forgotten.
  std::chrono::milliseconds expiry = std::chrono::minutes(10);
  // The same for a key. Zero means never.
  std::chrono::milliseconds key_expiry{0};
  // For connecting, and for each answer.
  std::chrono::milliseconds timeout = std::chrono::seconds(1);
};

}  // namespace runnel

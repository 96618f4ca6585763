// The client's log, which has one line for all the streams that met the same thing.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "client/cpp/client.h"

namespace runnel::client {

// Guarded by the router's mutex, and written without it.
class Notes {
 public:
  // `what` follows "3 streams".
  void Add(LogLevel level, std::string what) { ++counts_[{level, std::move(what)}]; }
  void Write(const ClientOptions& options) const;
  bool empty() const { return counts_.empty(); }

 private:
  std::map<std::pair<LogLevel, std::string>, int64_t> counts_;
};

}  // namespace runnel::client

#include "client/cpp/notes.h"

#include <absl/strings/str_cat.h>

#include <iostream>

namespace runnel::client {

void Notes::Write(const ClientOptions& options) const {
  for (const auto& [note, count] : counts_) {
    const auto& [level, what] = note;
    const std::string line = absl::StrCat(count, count == 1 ? " stream " : " streams ", what);
    if (options.log) {
      options.log(level, line);
    } else if (level == LogLevel::kWarning) {
      std::cerr << "runnel: " + line + "\n";
    }
  }
}

}  // namespace runnel::client

// The bearer tokens that the server accepts.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace runnel {

// Safe to use from any thread. Keeps only digests, so the time that a look-up takes tells nothing
// about a token. No error repeats a token.
class Tokens {
 public:
  // Replaces all tokens with the file's: one to a line, as `TOKEN` or `NAME: TOKEN`. Blank lines
  // and those that start with '#' are passed over. On an error, the old tokens stay.
  absl::Status Read(const std::string& path);
  size_t size() const;

  // Who sends this `authorization` header: the token's name, or a digest if it has none.
  absl::StatusOr<std::string> Identify(std::string_view authorization) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::string> caller_by_digest_;
};

}  // namespace runnel

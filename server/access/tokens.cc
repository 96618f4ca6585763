#include "server/access/tokens.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <vector>

#include "pipeline/settings/text_file.h"
#include "server/access/digest.h"

namespace runnel {

absl::Status Tokens::Read(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadTextFile(path);
  if (!text.ok()) return text.status();
  std::map<std::string, std::string> callers;
  int number = 0;
  for (const auto raw_line : absl::StrSplit(*text, '\n')) {
    ++number;
    const auto line = absl::StripAsciiWhitespace(raw_line);
    if (line.empty() || line.front() == '#') continue;
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(": ", 1));
    const std::string token(absl::StripAsciiWhitespace(parts.back()));
    // `NAME:` is what a template leaves when its secret is missing.
    if (token.ends_with(':') || !std::ranges::all_of(token, absl::ascii_isgraph)) {
      return absl::InvalidArgumentError(absl::StrCat(
          path, ":", number, ": expected TOKEN or 'NAME: TOKEN', in ASCII and with no spaces"));
    }
    const std::string digest = SecureDigest(token);
    const std::string caller = parts.size() == 2 ? CallerNamed(parts[0]) : "token " + digest;
    if (callers.insert({digest, caller}).first->second != caller) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ":", number, ": an earlier line gives this token another name"));
    }
  }
  const std::lock_guard lock(mutex_);
  caller_by_digest_ = std::move(callers);
  return absl::OkStatus();
}

size_t Tokens::size() const {
  const std::lock_guard lock(mutex_);
  return caller_by_digest_.size();
}

absl::StatusOr<std::string> Tokens::Identify(std::string_view authorization) const {
  const std::string scheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase({authorization.data(), authorization.size()}, scheme)) {
    return absl::UnauthenticatedError(
        "this server needs a token: send the header 'authorization: Bearer TOKEN'");
  }
  const std::string digest = SecureDigest(authorization.substr(scheme.size()));
  const std::lock_guard lock(mutex_);
  const auto caller = caller_by_digest_.find(digest);
  if (caller == caller_by_digest_.end()) {
    return absl::UnauthenticatedError("this server does not accept the token that was sent");
  }
  return caller->second;
}

}  // namespace runnel

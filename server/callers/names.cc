#include "server/callers/names.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "pipeline/label.h"
#include "pipeline/settings/values.h"
#include "pipeline/shown_text.h"

namespace runnel {
namespace {

constexpr const char* kByToken = "token:";
constexpr const char* kByCertificate = "certificate:";

// `subject` is as in RFC 2253: "CN=Smith\, J.,O=Example". Escapes stay as they are.
std::vector<std::string> CommonNames(std::string_view subject) {
  constexpr std::string_view kKey = "CN=";
  std::vector<std::string> names;
  for (size_t start = 0, end = 0; start < subject.size(); start = ++end) {
    while (end < subject.size() && subject[end] != ',' && subject[end] != '+') {
      end += subject[end] == '\\' ? 2 : 1;
    }
    const std::string_view part = subject.substr(start, end - start);
    if (part.starts_with(kKey)) names.emplace_back(part.substr(kKey.size()));
  }
  return names;
}

std::vector<std::string> NamesInCertificate(std::string_view rest) {
  std::vector<std::string> names;
  for (bool is_subject = true; !rest.empty(); is_subject = false) {
    const size_t colon = rest.find(':');
    size_t length = 0;
    if (colon == rest.npos || !absl::SimpleAtoi({rest.data(), colon}, &length)) break;
    const std::string_view text = rest.substr(colon + 1, length);
    if (is_subject) {
      names = CommonNames(text);
    } else {
      names.emplace_back(text);
    }
    rest.remove_prefix(colon + 1 + text.size());
  }
  return names;
}

struct Credentials {
  bool has_token = false;
  std::string token_name;
  bool has_certificate = false;
  std::vector<std::string> certificate_names;
};

Credentials CredentialsOf(std::string_view caller) {
  constexpr std::string_view kNamed = "name ";
  const size_t feed = caller.find('\n');
  const std::string_view token = caller.substr(0, feed);
  Credentials given{.has_token = !token.empty(), .has_certificate = feed != caller.npos};
  if (token.starts_with(kNamed)) given.token_name = token.substr(kNamed.size());
  if (given.has_certificate) given.certificate_names = NamesInCertificate(caller.substr(feed + 1));
  return given;
}

}  // namespace

std::vector<std::string> NamesOfCaller(std::string_view caller) {
  const Credentials given = CredentialsOf(caller);
  std::vector<std::string> names;
  if (!given.token_name.empty()) names.push_back(kByToken + given.token_name);
  for (const std::string& name : given.certificate_names) names.push_back(kByCertificate + name);
  return names;
}

std::string ShownCaller(std::string_view caller) {
  const Credentials given = CredentialsOf(caller);
  std::vector<std::string> parts;
  if (given.has_token) {
    parts.push_back(given.token_name.empty() ? "unnamed token" : kByToken + given.token_name);
  }
  if (given.has_certificate) {
    const std::vector<std::string>& names = given.certificate_names;
    parts.push_back(names.empty() ? "unnamed certificate" : kByCertificate + names.front());
  }
  return Clipped(absl::StrJoin(parts, ", "), kLongestLabel);
}

bool CallerGoesBy(std::string_view caller, const std::string& name) {
  return std::ranges::any_of(NamesOfCaller(caller), [&](std::string_view own) {
    return own == name || own.substr(own.find(':') + 1) == name;
  });
}

absl::Status CheckCallerName(const std::string& name) {
  for (const std::string_view kind : {kByToken, kByCertificate}) {
    if (name.starts_with(kind) && name.size() > kind.size()) return absl::OkStatus();
  }
  return Expected("token:NAME or certificate:NAME", name);
}

}  // namespace runnel

// Callers as people name them: "token:billing", "certificate:ops.example.com".
//
// The Authenticator's name for a caller is "name NAME" or "token DIGEST" for a token; then, for a
// certificate, a line feed and "LENGTH:TEXT" for its subject and each alternative name. Stored keys
// depend on that form. It is never shown, since a digest would let a weak token be guessed.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <string_view>
#include <vector>

namespace runnel {

// The token's name, and the certificate's common and alternative names.
std::vector<std::string> NamesOfCaller(std::string_view caller);
// The first name of each kind. Empty where the server asks for no token or certificate.
std::string ShownCaller(std::string_view caller);
// Here `name` may also lack its kind.
bool CallerGoesBy(std::string_view caller, const std::string& name);

absl::Status CheckCallerName(const std::string& name);

}  // namespace runnel

#pragma once

#include <absl/strings/escaping.h>
#include <openssl/sha.h>

#include <string>
#include <string_view>

namespace runnel {

// SHA-256, in hex: stands in for a secret, and lets no one aim at another's text.
inline std::string SecureDigest(std::string_view text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest);
}

// The caller whose tokens have that name.
inline std::string CallerNamed(const std::string& name) { return "name " + name; }

}  // namespace runnel

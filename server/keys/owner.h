#pragma once

#include <string>

#include "server/access/digest.h"

namespace runnel {

// A KeySpace's owner, for a caller as the Authenticator names them. Every key's name holds it, so
// it has only the 128 bits that keep callers apart.
inline std::string OwnerOfKeys(const std::string& caller) {
  return caller.empty() ? "" : SecureDigest(caller).substr(0, 32);
}

}  // namespace runnel

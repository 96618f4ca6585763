// Who may call the server. Each member is a file's path, or empty.
#pragma once

#include <string>

namespace runnel {

struct TlsFiles {
  // PEM: the server's certificate, then any intermediate ones.
  std::string certificate;
  std::string key;
  // When set, clients must show a certificate that one of these authorities signed.
  std::string client_ca;

  bool enabled() const { return !certificate.empty(); }
};

struct AccessOptions {
  TlsFiles tls;
  std::string token_file;
};

}  // namespace runnel

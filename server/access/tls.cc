#include "server/access/tls.h"

#include <absl/strings/str_cat.h>
#include <grpcpp/security/server_credentials.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cstring>

namespace runnel {
namespace {

absl::Status Unusable(const std::string& path, const std::string& wanted) {
  const auto error = ERR_get_error();
  ERR_clear_error();
  const char* reason = ERR_SYSTEM_ERROR(error) ? std::strerror(ERR_GET_REASON(error))
                                               : ERR_reason_error_string(error);
  return absl::InvalidArgumentError(
      absl::StrCat(path, ": expected ", wanted, " (", reason != nullptr ? reason : "unknown", ")"));
}

}  // namespace

absl::Status CheckTlsFiles(const TlsFiles& files) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> owner(SSL_CTX_new(TLS_server_method()),
                                                           SSL_CTX_free);
  SSL_CTX* context = owner.get();
  // OpenSSL would ask for a passphrase at the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1) {
    return Unusable(files.certificate, "a PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Unusable(files.key, "the unencrypted PEM key of " + files.certificate);
  }
  if (!files.client_ca.empty() &&
      SSL_CTX_load_verify_locations(context, files.client_ca.c_str(), nullptr) != 1) {
    return Unusable(files.client_ca, "PEM certificates");
  }
  return absl::OkStatus();
}

// Current gRPC has newer spellings for these calls, which 1.51 lacks.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

std::shared_ptr<grpc::ServerCredentials> TlsCredentials(const TlsFiles& files) {
  namespace tls = grpc::experimental;
  tls::TlsServerCredentialsOptions options(std::make_shared<tls::FileWatcherCertificateProvider>(
      files.key, files.certificate, files.client_ca, /*refresh_interval_sec=*/1));
  options.watch_identity_key_cert_pairs();
  if (!files.client_ca.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return tls::TlsServerCredentials(options);
}

}  // namespace runnel

#include "server/store/redis_tls.h"

#include <absl/strings/str_cat.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

namespace runnel {
namespace {

// In the image, OpenSSL's own default is a folder of the machine that built it.
constexpr char kSystemAuthorities[] = "/etc/ssl/certs/ca-certificates.crt";

absl::Status Unusable(const std::string& path, const char* what) {
  return absl::FailedPreconditionError(absl::StrCat("cannot read ", path, " as ", what));
}

absl::Status LoadTlsFiles(const StoreOptions& options, SSL_CTX* settings) {
  if (options.ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(settings);
    SSL_CTX_load_verify_locations(settings, kSystemAuthorities, nullptr);
  } else if (SSL_CTX_load_verify_locations(settings, options.ca_file.c_str(), nullptr) != 1) {
    return Unusable(options.ca_file, "PEM certificates");
  }
  if (options.certificate_file.empty()) return absl::OkStatus();
  if (SSL_CTX_use_certificate_chain_file(settings, options.certificate_file.c_str()) != 1) {
    return Unusable(options.certificate_file, "a PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(settings, options.key_file.c_str(), SSL_FILETYPE_PEM) != 1) {
    return Unusable(options.key_file, "that certificate's PEM key");
  }
  return absl::OkStatus();
}

}  // namespace

RedisTls::RedisTls(SSL* session) : session_(session, SSL_free) {}

absl::StatusOr<RedisTls> RedisTls::Start(const StoreOptions& options, int socket) {
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> settings(SSL_CTX_new(TLS_client_method()),
                                                              SSL_CTX_free);
  SSL_CTX_set_min_proto_version(settings.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(settings.get(), SSL_VERIFY_PEER, nullptr);
  if (absl::Status status = LoadTlsFiles(options, settings.get()); !status.ok()) return status;

  RedisTls tls(SSL_new(settings.get()));
  SSL* const session = tls.session_.get();
  const char* host = options.redis->host.c_str();
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host) != 1) {
    SSL_set1_host(session, host);
    SSL_set_tlsext_host_name(session, host);
  }
  SSL_set_fd(session, socket);
  ERR_clear_error();
  const int result = SSL_connect(session);
  if (result == 1) return tls;
  if (const auto verdict = SSL_get_verify_result(session); verdict != X509_V_OK) {
    return absl::FailedPreconditionError(
        absl::StrCat("its certificate was not accepted (", X509_verify_cert_error_string(verdict),
                     "); check the host's name, and store_ca_file"));
  }
  return absl::UnavailableError(
      absl::StrCat("the TLS handshake for rediss:// failed: ", tls.Failure(result).message()));
}

absl::Status RedisTls::Write(std::string_view bytes) {
  ERR_clear_error();
  size_t written = 0;
  const int result = SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &written);
  return result == 1 ? absl::OkStatus() : Failure(result);
}

absl::StatusOr<std::span<char>> RedisTls::Read(std::span<char> buffer) {
  ERR_clear_error();
  size_t read = 0;
  const int result = SSL_read_ex(session_.get(), buffer.data(), buffer.size(), &read);
  if (result != 1) return Failure(result);
  return buffer.first(read);
}

absl::Status RedisTls::Failure(int result) const {
  const int error = SSL_get_error(session_.get(), result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
    return absl::UnavailableError("timed out");
  }
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return absl::UnavailableError(reason != nullptr ? reason : "the connection was closed");
}

}  // namespace runnel

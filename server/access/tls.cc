#include "server/access/tls.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <grpcpp/security/server_credentials.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pipeline/settings/text_file.h"

namespace runnel {
namespace {

absl::Status Unusable(const std::string& path, const std::string& wanted) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return absl::InvalidArgumentError(
      absl::StrCat(path, ": expected ", wanted, " (", reason != nullptr ? reason : "unknown", ")"));
}

// Reads the `copies`, and names the `originals`.
absl::Status Configure(SSL_CTX* context, const TlsFiles& copies, const TlsFiles& originals) {
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  // OpenSSL would ask for a passphrase at the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, copies.certificate.c_str()) != 1) {
    return Unusable(originals.certificate, "a PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context, copies.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Unusable(originals.key, "the unencrypted PEM key of " + originals.certificate);
  }
  if (originals.client_ca.empty()) return absl::OkStatus();
  if (SSL_CTX_load_verify_locations(context, copies.client_ca.c_str(), nullptr) != 1) {
    return Unusable(originals.client_ca, "PEM certificates");
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Without a name for them, a verified client that resumes its session fails the handshake.
  constexpr unsigned char kSessions[] = "runnel";
  SSL_CTX_set_session_id_context(context, kSessions, sizeof kSessions);
  return absl::OkStatus();
}

}  // namespace

Tls::MemoryFile::MemoryFile() : descriptor_(memfd_create("tls", MFD_CLOEXEC)) {}
Tls::MemoryFile::~MemoryFile() { close(descriptor_); }
void Tls::MemoryFile::Become(const MemoryFile& other) {
  dup3(other.descriptor_, descriptor_, O_CLOEXEC);
}
std::string Tls::MemoryFile::path() const { return absl::StrCat("/proc/self/fd/", descriptor_); }

absl::Status Tls::MemoryFile::Copy(const std::string& source) {
  const absl::StatusOr<std::string> text = ReadTextFile(source);
  if (!text.ok()) return text.status();
  if (write(descriptor_, text->data(), text->size()) == std::ssize(*text)) return absl::OkStatus();
  return absl::ResourceExhaustedError(source + ": cannot keep a copy in memory");
}

absl::Status Tls::Read(const TlsFiles& files) {
  Tls fresh;
  checks_clients_ = !files.client_ca.empty();
  absl::Status status = fresh.certificate_.Copy(files.certificate);
  status.Update(fresh.key_.Copy(files.key));
  if (checks_clients_) status.Update(fresh.client_ca_.Copy(files.client_ca));
  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  status.Update(Configure(context.get(),
                          {fresh.certificate_.path(), fresh.key_.path(), fresh.client_ca_.path()},
                          files));
  if (!status.ok()) return status;
  certificate_.Become(fresh.certificate_);
  key_.Become(fresh.key_);
  client_ca_.Become(fresh.client_ca_);
  const std::lock_guard lock(mutex_);
  context_ = context;
  return status;
}

std::shared_ptr<ssl_ctx_st> Tls::context() const {
  const std::lock_guard lock(mutex_);
  return context_;
}

// Current gRPC has newer spellings for these calls, which 1.51 lacks.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

std::shared_ptr<grpc::ServerCredentials> Tls::Credentials() const {
  using namespace grpc::experimental;
  TlsServerCredentialsOptions options(std::make_shared<FileWatcherCertificateProvider>(
      key_.path(), certificate_.path(), checks_clients_ ? client_ca_.path() : "",
      /*refresh_interval_sec=*/1));
  options.watch_identity_key_cert_pairs();
  if (checks_clients_) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return TlsServerCredentials(options);
}

}  // namespace runnel

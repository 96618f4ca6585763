#include "server/http/transport.h"

#include <arpa/inet.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <optional>
#include <utility>

#include "server/net/delivery.h"

namespace runnel {
namespace {

using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, Strand>;

// These two spell names as gRPC does, so that a caller is the same one on both ports.
std::string SubjectOf(const X509& certificate) {
  const std::unique_ptr<BIO, int (*)(BIO*)> text(BIO_new(BIO_s_mem()), BIO_free);
  X509_NAME_print_ex(text.get(), X509_get_subject_name(&certificate), 0, XN_FLAG_RFC2253);
  char* data = nullptr;
  const auto size = BIO_get_mem_data(text.get(), &data);
  return {data, static_cast<size_t>(size)};
}

std::optional<std::string> TextOf(const GENERAL_NAME& name) {
  int type = 0;
  const auto* value = static_cast<const ASN1_STRING*>(GENERAL_NAME_get0_value(&name, &type));
  if (type != GEN_DNS && type != GEN_EMAIL && type != GEN_URI && type != GEN_IPADD) return {};
  const std::string bytes(reinterpret_cast<const char*>(ASN1_STRING_get0_data(value)),
                          ASN1_STRING_length(value));
  if (type != GEN_IPADD) return bytes;
  if (bytes.size() != sizeof(in_addr) && bytes.size() != sizeof(in6_addr)) return {};
  std::array<char, INET6_ADDRSTRLEN> address{};
  return inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(),
                   address.data(), address.size());
}

}  // namespace

struct Transport::Streams {
  Socket socket;
  std::optional<boost::asio::ssl::stream<Socket&>> tls;
  bool ended = false;
};

Transport::Transport(const Strand& strand, int socket, ssl_ctx_st* tls)
    : streams_(new Streams{Socket(strand)}) {
  IoError error;
  // The family is only for options and addresses, and none is used. After an error, reads fail.
  streams_->socket.assign(boost::asio::ip::tcp::v6(), socket, error);
  if (error) close(socket);
  if (tls != nullptr) streams_->tls.emplace(streams_->socket, SSL_new(tls));
}

Transport::~Transport() = default;

void Transport::Handshake(Handler done) {
  if (!streams_->tls) return done({}, 0);
  streams_->tls->async_handshake(
      boost::asio::ssl::stream_base::server,
      [done = std::move(done)](const IoError& error) mutable { done(error, 0); });
}

void Transport::ReadSome(boost::asio::mutable_buffer buffer, Handler done) {
  if (streams_->tls && !streams_->ended)
    return streams_->tls->async_read_some(buffer, std::move(done));
  streams_->socket.async_read_some(buffer, std::move(done));
}

void Transport::WriteSome(const Buffers& buffers, Handler done) {
  if (streams_->tls) return streams_->tls->async_write_some(buffers, std::move(done));
  streams_->socket.async_write_some(buffers, std::move(done));
}

void Transport::EndWriting(Handler done) {
  streams_->ended = true;
  auto end = [&socket = streams_->socket, done = std::move(done)](IoError error) mutable {
    socket.shutdown(Socket::shutdown_send, error);
    done(error, 0);
  };
  if (!streams_->tls) return end({});
  // So that it sends its close_notify, and waits for none.
  SSL_set_shutdown(streams_->tls->native_handle(), SSL_RECEIVED_SHUTDOWN);
  streams_->tls->async_shutdown(std::move(end));
}

int64_t Transport::bytes_delivered() const {
  return BytesDelivered(streams_->socket.native_handle());
}

void Transport::Close() {
  IoError ignored;
  streams_->socket.close(ignored);
}

std::vector<std::string> Transport::CertificateNames() const {
  const X509* certificate =
      streams_->tls ? SSL_get0_peer_certificate(streams_->tls->native_handle()) : nullptr;
  if (certificate == nullptr) return {};
  std::vector<std::string> names = {SubjectOf(*certificate)};
  const std::unique_ptr<GENERAL_NAMES, void (*)(GENERAL_NAMES*)> others(
      static_cast<GENERAL_NAMES*>(
          X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  for (int i = 0; i < sk_GENERAL_NAME_num(others.get()); ++i) {
    if (auto text = TextOf(*sk_GENERAL_NAME_value(others.get(), i))) names.push_back(*text);
  }
  return names;
}

}  // namespace runnel

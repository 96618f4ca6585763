// A connection's bytes, with or without TLS. Its handlers have one type, so that Asio's and Beast's
// templates are each compiled once.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/functional/any_invocable.h>

#include <boost/asio/buffer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <memory>
#include <string>
#include <vector>

struct ssl_ctx_st;

namespace runnel {

using Strand = boost::asio::strand<boost::asio::io_context::executor_type>;
using IoError = boost::system::error_code;

// For use on its strand, where its handlers run too. One read and one write at a time.
class Transport {
 public:
  using Handler = absl::AnyInvocable<void(IoError, size_t)>;
  using Buffers = absl::InlinedVector<boost::asio::const_buffer, 2>;

  // Owns `socket`. A null `tls` means none.
  Transport(const Strand& strand, int socket, ssl_ctx_st* tls);
  ~Transport();

  void Handshake(Handler done);
  void ReadSome(boost::asio::mutable_buffer buffer, Handler done);
  void WriteSome(const Buffers& buffers, Handler done);
  // The peer reads what was written, and then the end.
  // Later reads are only good for throwing away.
  void EndWriting(Handler done);
  void Close();
  int64_t bytes_delivered() const;

  // See HttpRequest.
  std::vector<std::string> CertificateNames() const;

 private:
  struct Streams;
  std::unique_ptr<Streams> streams_;
};

}  // namespace runnel

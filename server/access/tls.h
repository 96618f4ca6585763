// The server's certificate and key, and the authorities that it trusts.
#pragma once

#include <absl/status/status.h>

#include <memory>
#include <mutex>
#include <string>

#include "server/access/options.h"

struct ssl_ctx_st;

namespace grpc {
class ServerCredentials;
}

namespace runnel {

// gRPC can follow files by itself, but it takes a key that does not fit its certificate, and then
// fails every handshake. So it follows copies in memory, which change only once checked.
// For one thread at a time. Must outlive the server that uses its credentials.
class Tls {
 public:
  // On an error, what was read before stays in use.
  absl::Status Read(const TlsFiles& files);
  // After a Read has succeeded. New connections follow later ones within a second.
  std::shared_ptr<grpc::ServerCredentials> Credentials() const;
  // For a new connection to the HTTP port. Safe to call from any thread.
  std::shared_ptr<ssl_ctx_st> context() const;

 private:
  class MemoryFile {
   public:
    MemoryFile();
    ~MemoryFile();
    MemoryFile(const MemoryFile&) = delete;
    MemoryFile& operator=(const MemoryFile&) = delete;

    absl::Status Copy(const std::string& source);
    // Gives this file's path the other's contents, in one step.
    void Become(const MemoryFile& other);
    std::string path() const;

   private:
    int descriptor_;
  };

  MemoryFile certificate_;
  MemoryFile key_;
  MemoryFile client_ca_;
  bool checks_clients_ = false;
  mutable std::mutex mutex_;
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace runnel

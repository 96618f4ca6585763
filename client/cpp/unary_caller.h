// Makes a unary call on whichever server answers.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "client/cpp/dial.h"
#include "runnel/v1/runnel.grpc.pb.h"

namespace runnel::client {

// Safe to use from any thread.
class UnaryCaller {
 public:
  using Attempt = std::function<grpc::Status(v1::RunnelService::Stub&, grpc::ClientContext&)>;

  explicit UnaryCaller(ClientOptions options) : options_(std::move(options)) {}

  // Repeats `attempt` on each address in turn, until the connect timeout, while it may yet succeed.
  absl::Status Call(const Attempt& attempt);

 private:
  absl::Status CallAny(const Attempt& attempt);
  absl::Status CallCurrent(const Attempt& attempt);

  const ClientOptions options_;
  std::mutex mutex_;
  // The server that answered last.
  Address address_;
  std::unique_ptr<v1::RunnelService::Stub> stub_;
};

}  // namespace runnel::client

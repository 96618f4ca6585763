// Abseil's status codes are gRPC's.
#pragma once

#include <absl/status/status.h>
#include <grpcpp/support/status.h>

#include <string>

namespace runnel {

inline grpc::Status ToGrpc(const absl::Status& status) {
  // The message travels in a header, and clients drop a call whose headers pass 8 kB.
  constexpr size_t kLongest = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kLongest))};
}

}  // namespace runnel

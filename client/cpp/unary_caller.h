// Makes a unary call on whichever server answers.
#pragma once

#include <absl/status/status.h>
#include <google/protobuf/message.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "client/cpp/dial.h"

namespace runnel::client {

// Safe to use from any thread.
class UnaryCaller {
 public:
  using Message = google::protobuf::Message;

  explicit UnaryCaller(ClientOptions options) : options_(std::move(options)) {}

  // Tries until the connect timeout, while it may yet succeed.
  absl::Status Call(const std::string& method, const Message& request, Message& response);
  const ClientOptions& options() const { return options_; }

 private:
  struct Server {
    Address address;
    std::shared_ptr<grpc::Channel> channel;
  };
  class Race;

  absl::Status CallAny(const std::string& method, const Message& request, Message& response);

  const ClientOptions options_;
  std::mutex mutex_;
  // The one that answered last.
  std::optional<Server> last_;
};

}  // namespace runnel::client

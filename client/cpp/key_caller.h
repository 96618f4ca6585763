// Makes the calls of KeyService.
#pragma once

#include <absl/status/statusor.h>
#include <google/protobuf/message.h>

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>

#include "client/cpp/dial.h"

namespace runnel::client {

// Stays with one server until it fails. It never asks two at once: the one that found the events
// late might answer first. Safe to use from any thread.
class KeyCaller {
 public:
  using Message = google::protobuf::Message;

  explicit KeyCaller(ClientOptions options);

  // Tries until the resume timeout, while it may yet succeed. A request that is not `repeatable`
  // goes again only if it was certainly not applied.
  absl::Status Call(const std::string& method, const Message& request, Message& response,
                    bool repeatable = true);

  const ClientOptions& options() const { return options_; }
  // That of the last response, or empty.
  std::string store_id();
  void set_store_id(std::string id);

 private:
  struct Server {
    Address address;
    std::shared_ptr<grpc::Channel> channel;
  };

  // One that has answered.
  absl::StatusOr<std::shared_ptr<const Server>> Connected();
  absl::Status Ask(const Server& server, const std::string& path, const Message& request,
                   Message& response, std::chrono::milliseconds timeout) const;

  const ClientOptions options_;
  std::mutex mutex_;
  std::shared_ptr<const Server> server_;
  // Starts anywhere, so that clients spread over the servers.
  size_t turn_;
  std::string store_id_;
};

}  // namespace runnel::client

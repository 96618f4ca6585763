#include "client/cpp/key_caller.h"

#include <absl/strings/match.h>
#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>

#include <algorithm>
#include <random>
#include <thread>
#include <utility>

#include "client/cpp/backoff.h"
#include "runnel/v1/runnel.grpc.pb.h"

namespace runnel::client {

KeyCaller::KeyCaller(ClientOptions options)
    : options_(std::move(options)), turn_(std::random_device()()) {}

absl::Status KeyCaller::Call(const std::string& method, const Message& request, Message& response,
                             bool repeatable) {
  const Clock::time_point start = Clock::now();
  for (Backoff backoff;;) {
    const auto server = Connected();
    absl::Status status = server.ok()
                              ? Ask(**server, "KeyService/" + method, request, response,
                                    std::max(options_.resume_timeout, options_.connect_timeout))
                              : server.status();
    if (!IsTransient(status) && !absl::IsDeadlineExceeded(status)) return status;
    if (server.ok()) {
      const std::lock_guard lock(mutex_);
      if (server_ == *server) server_ = nullptr;
    }
    const bool full = absl::IsResourceExhausted(status);
    const bool refused =
        !server.ok() || full || absl::StrContains(status.message(), "server is draining");
    const Clock::time_point retry_at = Clock::now() + backoff.Next();
    const auto patience = full ? options_.connect_timeout : options_.resume_timeout;
    if (!(repeatable || refused) || retry_at >= start + patience) return status;
    std::this_thread::sleep_until(retry_at);
  }
}

absl::StatusOr<std::shared_ptr<const KeyCaller::Server>> KeyCaller::Connected() {
  const std::lock_guard lock(mutex_);
  if (server_ != nullptr) return server_;
  absl::StatusOr<std::vector<Address>> addresses = Resolve(options_.addresses);
  if (!addresses.ok()) return addresses.status();
  std::ranges::sort(*addresses, {}, &Address::socket);
  absl::Status status = absl::UnavailableError("no server has answered");
  for (size_t tries = 0; tries < addresses->size(); ++tries) {
    const Address& address = (*addresses)[++turn_ % addresses->size()];
    const auto channel = Dial(address, options_);
    if (!channel.ok()) return channel.status();
    const Server server{address, *channel};
    v1::ListModelsResponse models;
    status = Ask(server, "RunnelService/ListModels", v1::ListModelsRequest(), models,
                 options_.connect_timeout);
    if (status.ok()) return server_ = std::make_shared<const Server>(server);
  }
  return status;
}

absl::Status KeyCaller::Ask(const Server& server, const std::string& path, const Message& request,
                            Message& response, std::chrono::milliseconds timeout) const {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + timeout);
  if (absl::Status status = Authorize(options_, context); !status.ok()) return status;
  grpc::CompletionQueue queue;
  grpc::Status status;
  const auto call = grpc::TemplatedGenericStub<Message, Message>(server.channel)
                        .PrepareUnaryCall(&context, "/runnel.v1." + path, request, &queue);
  call->StartCall();
  call->Finish(&response, &status, &status);
  void* tag = nullptr;
  for (bool ok = false; queue.Next(&tag, &ok);) queue.Shutdown();
  return status.ok() ? absl::OkStatus() : FromGrpc(status, server.address);
}

std::string KeyCaller::store_id() {
  const std::lock_guard lock(mutex_);
  return store_id_;
}

void KeyCaller::set_store_id(std::string id) {
  const std::lock_guard lock(mutex_);
  store_id_ = std::move(id);
}

}  // namespace runnel::client

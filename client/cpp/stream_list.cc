#include "client/cpp/stream_list.h"

#include <absl/strings/str_cat.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <iterator>
#include <map>

#include "client/cpp/dial.h"
#include "client/cpp/wire.h"
#include "pipeline/label.h"
#include "runnel/v1/runnel.grpc.pb.h"

namespace runnel::client {
namespace {

using ReplicaStreams = absl::StatusOr<std::vector<StreamStatus>>;

StreamStatus ReadStatus(const v1::StreamStatus& given, const Address& address) {
  return {.replica = address.socket,
          .model = given.model(),
          .version = given.version(),
          .label = given.label(),
          .caller = given.caller(),
          .age_seconds = given.age_seconds(),
          .idle_seconds = given.idle_seconds(),
          .position = given.position(),
          .queued = given.queued(),
          .lag_seconds = given.lag_seconds(),
          .failures = given.failures(),
          .last_error = FromWire(given.last_error().code(), given.last_error().message()),
          .last_error_age_seconds = given.last_error_age_seconds()};
}

// On one connection, so that behind a balancer of connections all pages are one server's.
ReplicaStreams ListOnReplica(const Address& address, const ClientOptions& options,
                             const StreamFilter& filter) {
  const auto channel = Dial(address, options);
  if (!channel.ok()) return channel.status();
  const auto stub = v1::RunnelService::NewStub(*channel);
  v1::ListStreamsRequest request;
  request.set_model(filter.model);
  request.set_label(filter.label);
  request.set_caller(filter.caller);
  request.set_failing(filter.failing);
  request.set_lagging(filter.lagging);
  std::vector<StreamStatus> streams;
  do {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + options.connect_timeout);
    if (absl::Status status = Authorize(options, context); !status.ok()) return status;
    v1::ListStreamsResponse page;
    if (const grpc::Status status = stub->ListStreams(&context, request, &page); !status.ok()) {
      const bool is_old = status.error_code() == grpc::StatusCode::UNIMPLEMENTED;
      return FromWire(status.error_code(),
                      is_old ? "its release cannot list streams" : status.error_message());
    }
    for (const v1::StreamStatus& each : page.streams())
      streams.push_back(ReadStatus(each, address));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return streams;
}

// By numeric address.
using Replies = std::map<std::string, ReplicaStreams>;

Replies AskAtOnce(const std::vector<Address>& addresses, const ClientOptions& options,
                  const StreamFilter& filter) {
  std::map<std::string, std::future<ReplicaStreams>> asked;
  for (const Address& address : addresses) {
    asked[address.socket] =
        std::async(std::launch::async, [&] { return ListOnReplica(address, options, filter); });
  }
  Replies replies;
  for (auto& [socket, reply] : asked) replies[socket] = reply.get();
  return replies;
}

Replies AskHost(std::vector<Address> addresses, const ClientOptions& options,
                const StreamFilter& filter) {
  const auto version_6 =
      std::partition(addresses.begin(), addresses.end(),
                     [](const Address& address) { return !address.socket.starts_with('['); });
  const auto answered = [](const Replies& replies) {
    return std::ranges::any_of(replies, [](const auto& reply) { return reply.second.ok(); });
  };
  Replies first = AskAtOnce({addresses.begin(), version_6}, options, filter);
  if (answered(first)) return first;
  Replies second = AskAtOnce({version_6, addresses.end()}, options, filter);
  return answered(second) || first.empty() ? std::move(second) : std::move(first);
}

}  // namespace

StreamList ListStreams(const ClientOptions& options, const StreamFilter& filter) {
  absl::Status usable = CheckOptions(options);
  usable.Update(CheckLabel(filter.label));
  if (!usable.ok()) return {.errors = {usable}};
  StreamList list;
  std::vector<std::future<Replies>> hosts;
  for (const std::string& name : options.addresses) {
    if (const absl::StatusOr<std::vector<Address>> addresses = Resolve({name}); addresses.ok()) {
      hosts.push_back(std::async(std::launch::async, AskHost, *addresses, options, filter));
    } else {
      list.errors.push_back(addresses.status());
    }
  }
  Replies replies;
  for (std::future<Replies>& host : hosts) replies.merge(host.get());
  for (auto& [socket, streams] : replies) {
    if (streams.ok()) {
      std::ranges::move(*streams, std::back_inserter(list.streams));
    } else {
      list.errors.emplace_back(streams.status().code(),
                               absl::StrCat(socket, ": ", streams.status().message()));
    }
  }
  return list;
}

}  // namespace runnel::client

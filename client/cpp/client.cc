#include "client/cpp/client.h"

#include <absl/cleanup/cleanup.h>

#include "client/cpp/router.h"
#include "client/cpp/unary_caller.h"
#include "client/cpp/wire.h"

namespace runnel::client {

absl::StatusOr<Client> Client::Connect(const ClientOptions& options) {
  if (absl::Status status = CheckOptions(options); !status.ok()) return status;
  Client client(std::make_shared<UnaryCaller>(options), nullptr);
  if (const auto models = client.ListModels(); !models.ok()) return models.status();
  const absl::StatusOr<std::vector<Address>> addresses = Resolve(options.addresses);
  if (!addresses.ok()) return addresses.status();
  client.router_ = std::make_shared<Router>(options, *addresses);
  return client;
}

absl::StatusOr<std::vector<ModelDescription>> Client::ListModels() const {
  v1::ListModelsResponse response;
  const absl::Status status = unary_->Call([&](auto& stub, grpc::ClientContext& context) {
    return stub.ListModels(&context, {}, &response);
  });
  if (!status.ok()) return status;
  std::vector<ModelDescription> models;
  for (const v1::Model& model : response.models()) models.push_back(FromWire(model));
  return models;
}

absl::StatusOr<ModelDescription> Client::Describe(const std::string& model,
                                                  std::optional<int64_t> version) const {
  v1::DescribeModelRequest request;
  request.set_model(model);
  if (version) request.set_version(*version);
  v1::DescribeModelResponse response;
  const absl::Status status = unary_->Call([&](auto& stub, grpc::ClientContext& context) {
    return stub.DescribeModel(&context, request, &response);
  });
  if (!status.ok()) return status;
  return FromWire(response.model());
}

absl::StatusOr<Stream> Client::Open(const StreamOptions& options) const {
  absl::StatusOr<std::vector<Stream>> streams = OpenAll({&options, 1});
  if (!streams.ok()) return streams.status();
  return std::move(streams->front());
}

absl::StatusOr<std::vector<Stream>> Client::OpenAll(std::span<const StreamOptions> options) const {
  std::vector<Stream> streams;
  for (const StreamOptions& each : options) {
    if (each.max_ahead < 1 || each.checkpoint_interval < 0) {
      return absl::InvalidArgumentError(
          "max_ahead must be above 0, and checkpoint_interval cannot be below 0");
    }
    streams.push_back(Stream(router_, std::make_shared<Session>(each)));
  }
  Router::Guard guard = router_->Lock();
  for (const Stream& stream : streams) router_->Admit(stream.session_);
  for (const Stream& stream : streams) {
    Session& session = *stream.session_;
    router_->Await(guard, session, [&] { return session.journal.ever_opened() || session.ending; });
    if (!session.journal.ever_opened()) {
      return session.ending.value_or(absl::FailedPreconditionError("on_result cannot wait"));
    }
  }
  return streams;
}

void Client::SendTogether(const std::function<void()>& send) const {
  {
    const Router::Guard guard = router_->Lock();
    router_->Hold();
  }
  const absl::Cleanup release = [this] {
    const Router::Guard guard = router_->Lock();
    router_->Release();
  };
  send();
}

int64_t Client::resumes() const {
  const Router::Guard guard = router_->Lock();
  return router_->resumes();
}

}  // namespace runnel::client

#include "client/cpp/client.h"

#include <absl/cleanup/cleanup.h>

#include "client/cpp/router.h"
#include "client/cpp/unary_caller.h"
#include "client/cpp/wire.h"
#include "pipeline/label.h"

namespace runnel::client {

absl::StatusOr<Client> Client::Connect(const ClientOptions& options) {
  if (absl::Status status = CheckOptions(options); !status.ok()) return status;
  Client client(std::make_shared<UnaryCaller>(options), nullptr);
  v1::ListModelsResponse models;
  const absl::Status reached = client.unary_->Call("ListModels", v1::ListModelsRequest(), models);
  if (!reached.ok()) return reached;
  const absl::StatusOr<std::vector<Address>> addresses = Resolve(options.addresses);
  if (!addresses.ok()) return addresses.status();
  client.router_ = std::make_shared<Router>(options, *addresses);
  return client;
}

absl::StatusOr<std::vector<ModelDescription>> Client::ListModels() const {
  v1::ListModelsResponse response;
  const absl::Status status = unary_->Call("ListModels", v1::ListModelsRequest(), response);
  if (!status.ok()) return status;
  std::vector<ModelDescription> models;
  for (const v1::Model& model : response.models()) models.push_back(FromWire(model));
  const Router::Guard guard = router_->Lock();
  // Backwards, so that a name alone comes to stand for its highest version.
  for (auto model = models.rbegin(); model != models.rend(); ++model) {
    router_->OnDescribed({model->name, model->version}, *model);
    router_->OnDescribed({model->name, std::nullopt}, *model);
  }
  return models;
}

absl::StatusOr<ModelDescription> Client::Describe(const std::string& model,
                                                  std::optional<int64_t> version) const {
  v1::DescribeModelRequest request;
  request.set_model(model);
  if (version) request.set_version(*version);
  v1::DescribeModelResponse response;
  const absl::Status status = unary_->Call("DescribeModel", request, response);
  if (!status.ok()) return status;
  ModelDescription description = FromWire(response.model());
  const Router::Guard guard = router_->Lock();
  router_->OnDescribed({model, version}, description);
  router_->OnDescribed({model, description.version}, description);
  return description;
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
    if (each.chunk_timeout && each.chunk_timeout->count() <= 0) {
      return absl::InvalidArgumentError("chunk_timeout must be above 0");
    }
    if (absl::Status status = CheckLabel(each.label); !status.ok()) return status;
    streams.push_back(Stream(router_, std::make_shared<Session>(each)));
  }
  Router::Guard guard = router_->Lock();
  for (size_t i = 0; i < streams.size(); ++i) {
    streams[i].session_->model = router_->described({options[i].model, options[i].version});
    router_->Admit(streams[i].session_);
  }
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

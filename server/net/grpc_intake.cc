#include "server/net/grpc_intake.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <utility>

namespace runnel {

Acceptor::Handler AddIntake(grpc::ServerBuilder& builder,
                            std::shared_ptr<grpc::ServerCredentials> credentials) {
  if (credentials == nullptr) credentials = grpc::InsecureServerCredentials();
  auto options = builder.experimental();
  // Current gRPC has the older way too, but there it fails on a peer that has already gone.
#if __has_include(<grpcpp/passive_listener.h>)
  std::unique_ptr<grpc::experimental::PassiveListener> passive;
  options.AddPassiveListener(std::move(credentials), passive);
  return [intake = std::shared_ptr(std::move(passive))](int /*listener*/, int connection) {
    // It fails only where the platform has no descriptors.
    intake->AcceptConnectedFd(connection).IgnoreError();
  };
#else
  using grpc::experimental::ExternalConnectionAcceptor;
  const std::shared_ptr<ExternalConnectionAcceptor> intake = options.AddExternalConnectionAcceptor(
      decltype(options)::ExternalConnectionType::FROM_FD, std::move(credentials));
  return [intake](int listener, int connection) {
    ExternalConnectionAcceptor::NewConnectionParameters accepted{listener, connection};
    intake->HandleNewConnection(&accepted);
  };
#endif
}

}  // namespace runnel

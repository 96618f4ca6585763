// Gives gRPC the connections that an Acceptor has taken.
#pragma once

#include <memory>

#include "server/net/acceptor.h"

namespace grpc {
class ServerBuilder;
class ServerCredentials;
}  // namespace grpc

namespace runnel {

// Call before the server is built, and use the handler only between its start and its shutdown.
// Null `credentials` mean no TLS.
Acceptor::Handler AddIntake(grpc::ServerBuilder& builder,
                            std::shared_ptr<grpc::ServerCredentials> credentials);

}  // namespace runnel

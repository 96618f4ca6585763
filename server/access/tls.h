#pragma once

#include <absl/status/status.h>

#include <memory>

#include "server/access/options.h"

namespace grpc {
class ServerCredentials;
}

namespace runnel {

// gRPC takes bad files without complaint, and then fails every handshake.
absl::Status CheckTlsFiles(const TlsFiles& files);

// Reads the files again every second. Connections that are open keep what they began with.
std::shared_ptr<grpc::ServerCredentials> TlsCredentials(const TlsFiles& files);

}  // namespace runnel

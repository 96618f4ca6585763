// A model on a server: the flags that name it and say how to reach it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cli/flags/flag.h"
#include "client/cpp/client.h"

namespace runnel {

// These write into their arguments.
Flag AddressesFlag(client::ClientOptions& connection);
// TLS, the token, and the time to connect.
std::vector<Flag> ConnectionFlags(client::ClientOptions& connection);
FlagSetter SetLabel(std::string& label);

struct RemoteModel {
  // The flags write into this object.
  std::vector<Flag> Flags();
  // `connection`, with its log on standard error under the command's name.
  client::ClientOptions Logged(const std::string& command) const;

  client::ClientOptions connection;
  // Has the model's name and version, and whether to resume.
  client::StreamOptions stream;
};

// Says on standard error if the result is the first from a new model.
void ReportUpdate(const char* command, int64_t stream, const client::Result& result);

}  // namespace runnel

#include "cli/common/remote_model.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <iostream>

#include "pipeline/label.h"
#include "pipeline/settings/values.h"

namespace runnel {

Flag AddressesFlag(client::ClientOptions& connection) {
  const auto set_addresses = [&connection](const std::string& text) {
    absl::Status status;
    for (const absl::string_view address : absl::StrSplit(text, ',')) {
      status.Update(ParseAddress(std::string(address), connection.addresses.emplace_back()));
    }
    return status;
  };
  return Required({"ADDRESSES", "", "HOST:PORT[,HOST:PORT...]", set_addresses});
}

std::vector<Flag> ConnectionFlags(client::ClientOptions& connection) {
  return {
      {"--tls", "", "Use TLS, trusting the system's authorities", SetTrue(connection.tls)},
      {"--tls-ca", "FILE", "Use TLS, trusting these authorities", SetPath(connection.ca_file)},
      {"--tls-certificate", "FILE", "The client's, for mutual TLS",
       SetPath(connection.certificate_file)},
      {"--tls-key", "FILE", "Its private key", SetPath(connection.key_file)},
      {"--tls-server-name", "NAME", "The name in the servers' certificates, if not the host's",
       SetText(connection.server_name)},
      {"--token-file", "FILE", "Holds a bearer token", SetPath(connection.token_file)},
      {"--connect-timeout", "TIME", "How long to look for a server at first (default 5s)",
       SetDuration(connection.connect_timeout)},
  };
}

FlagSetter SetLabel(std::string& label) {
  return [&label](const std::string& text) { return CheckLabel(label = text); };
}

std::vector<Flag> RemoteModel::Flags() {
  const auto set_version = [this](const std::string& text) {
    return absl::SimpleAtoi(text, &stream.version.emplace()) ? absl::OkStatus()
                                                             : Expected("a whole number", text);
  };
  const auto set_no_resume = [this](const std::string&) {
    stream.checkpoint_interval = 0;
    return absl::OkStatus();
  };
  const auto set_no_restart = [this](const std::string&) {
    stream.allow_restart = false;
    return absl::OkStatus();
  };
  const auto set_chunk_timeout = [this](const std::string& text) {
    return SetDuration(stream.chunk_timeout.emplace())(text);
  };
  return Join(
      {{AddressesFlag(connection),
        Required({"MODEL_NAME", "", "A model that they serve", SetText(stream.model)}),
        {"--model-version", "N", "Default: the highest", set_version}},
       ConnectionFlags(connection),
       {{"--resume-timeout", "TIME", "How long to look for another (default 60s)",
         SetDuration(connection.resume_timeout)},
        {"--resolve-interval", "TIME", "How often to look the hosts up again (default 10s)",
         SetDuration(connection.resolve_interval)},
        {"--silence-timeout", "TIME",
         "How soon to leave a server that answers nothing (default 1s)",
         SetDuration(connection.silence_timeout)},
        {"--chunk-timeout", "TIME", "Fail a chunk that has no answer by then", set_chunk_timeout},
        {"--no-restart", "", "Fail if a stream would start over with a new model", set_no_restart},
        {"--no-resume", "", "Take no checkpoints, and fail if a server goes", set_no_resume}}});
}

client::ClientOptions RemoteModel::Logged(const std::string& command) const {
  client::ClientOptions options = connection;
  options.log = [command](client::LogLevel /*level*/, const std::string& line) {
    std::cerr << absl::StrCat("runnel ", command, ": ", line, "\n");
  };
  return options;
}

void ReportUpdate(const char* command, int64_t stream, const client::Result& result) {
  if (result.update == client::Update::kNone) return;
  const char* what =
      result.update == client::Update::kRestart ? "restarted with" : "took its state to";
  std::cerr << absl::StrCat("runnel ", command, ": stream ", stream, " ", what,
                            " a new model at position ", result.position, "\n");
}

}  // namespace runnel

#include "config/server_settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <climits>
#include <regex>

#include "config/redis_url.h"
#include "pipeline/settings/values.h"
#include "server/callers/names.h"

namespace runnel {
namespace {

using std::chrono::milliseconds;
using Text = const std::string&;
using Table = std::vector<Setting<ServerSettings>>;

constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostCount = int64_t{1} << 40;
constexpr int64_t kMostMemory = int64_t{1} << 50;
constexpr milliseconds kMayBeZero{0};
constexpr milliseconds kAboveZero{1};

absl::Status SetThreads(Text text, ServerSettings& settings) {
  int64_t threads = settings.server.threads;
  absl::Status status = ParseCount(text, kMostThreads, threads);
  settings.server.threads = static_cast<int>(threads);
  return status;
}

absl::Status SetStore(Text text, ServerSettings& settings) {
  if (absl::EqualsIgnoreCase(text, "memory")) {
    settings.store.redis.reset();
    return absl::OkStatus();
  }
  const absl::StatusOr<RedisAddress> address = ParseRedisUrl(text);
  if (address.ok()) settings.store.redis = *address;
  return address.status();
}

// Keeps each as a browser writes it.
absl::Status AddOrigins(Text text, ServerSettings& settings) {
  for (const auto given : absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    std::string origin = absl::AsciiStrToLower(absl::StripSuffix(given, "/"));
    static const std::regex kOrigin(R"(\*|[a-z][a-z0-9+.-]*://([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?)");
    if (!std::regex_match(origin, kOrigin)) {
      return absl::InvalidArgumentError("expected origins such as https://app.example.com, or *");
    }
    const char* usual_port = origin.starts_with("https:") ? ":443" : ":80";
    settings.server.http.origins.emplace_back(absl::StripSuffix(origin, usual_port));
  }
  return absl::OkStatus();
}

absl::Status AddOperator(Text text, ServerSettings& settings) {
  absl::Status status = CheckCallerName(text);
  if (status.ok()) settings.server.operators.push_back(text);
  return status;
}

Table ProcessSettings() {
  return {
      {"listen", "HOST:PORT", "Address for gRPC (default: 127.0.0.1:8001)",
       [](Text text, auto& to) { return ParseAddress(text, to.server.listen); }},
      {"metrics_listen", "HOST:PORT", "Address for metrics and status (default: 127.0.0.1:8002)",
       [](Text text, auto& to) { return ParseAddress(text, to.metrics_listen); }},
      {"http_listen", "HOST:PORT",
       "Address for REST, WebSockets and the browser page (default: none)",
       [](Text text, auto& to) { return ParseAddress(text, to.server.http.listen); }},
      {"http_origins", "ORIGIN", "Let that site's pages call it, such as https://app.example.com",
       AddOrigins, SettingKind::kList},
      {"http_timeout", "TIME",
       "Longest wait for a request's head, or pause in a body (default: 10s)",
       [](Text text, auto& to) { return ParseDuration(text, kAboveZero, to.server.http.timeout); }},
      {"threads", "N", "Worker threads (default: the CPUs that the process may use)", SetThreads},
      {"drain_timeout", "TIME",
       "After SIGTERM, serve streams that cannot move for this long (default: 20s)",
       [](Text text, auto& to) {
         return ParseDuration(text, kMayBeZero, to.server.drain_timeout);
       }},
      {"keep_replaced", "TIME",
       "Checkpoints find a replaced model for this long after its last stream (default: 1h)",
       [](Text text, auto& to) {
         return ParseDuration(text, kMayBeZero, to.server.keep_replaced);
       }},
      {"keepalive", "TIME", "Ping a silent peer after this long (default: 30s)",
       [](Text text, auto& to) { return ParseDuration(text, kAboveZero, to.server.keepalive); }},
      {"reload_interval", "TIME", "Check for changed models; 0 waits for SIGHUP (default: 2s)",
       [](Text text, auto& to) { return ParseDuration(text, kMayBeZero, to.reload_interval); }},
      {"log.format", "text|json", "Form of the log's lines (default: text)",
       [](Text text, auto& to) {
         return ParseChoice(text, {"text", "json"}, to.log.format);
       }},
      {"log.level", "LEVEL", "debug, info, warning or error (default: info)",
       [](Text text, auto& to) {
         return ParseChoice(text, {"debug", "info", "warning", "error"}, to.log.level);
       }},
  };
}

Table StoreSettings() {
  return {
      {"store", "redis://HOST:PORT",
       "Share keys and Triton sequences between replicas (default: memory)", SetStore},
      {"store_password_file", "FILE", "Holds the Redis password",
       [](Text text, auto& to) { return ParsePath(text, to.store.password_file); },
       SettingKind::kPath},
      {"store_ca_file", "FILE", "For rediss://, the authorities to trust (default: the system's)",
       [](Text text, auto& to) { return ParsePath(text, to.store.ca_file); }, SettingKind::kPath},
      {"store_certificate_file", "FILE", "For rediss://, a PEM client certificate",
       [](Text text, auto& to) { return ParsePath(text, to.store.certificate_file); },
       SettingKind::kPath},
      {"store_key_file", "FILE", "That certificate's PEM private key",
       [](Text text, auto& to) { return ParsePath(text, to.store.key_file); }, SettingKind::kPath},
      {"key_expiry", "DAYS|never",
       "Forget a key that is idle this long, such as 90d (default: never)",
       [](Text text, auto& to) { return ParseExpiry(text, to.store.key_expiry); }},
      {"store_expiry", "TIME", "Forget a stored sequence that is idle this long (default: 10m)",
       [](Text text, auto& to) { return ParseDuration(text, kAboveZero, to.store.expiry); }},
      {"store_timeout", "TIME", "Longest wait for Redis (default: 1s)",
       [](Text text, auto& to) { return ParseDuration(text, kAboveZero, to.store.timeout); }},
  };
}

Table AccessSettings() {
  using enum SettingKind;
  return {
      {"tls.certificate", "FILE", "Serve TLS with this PEM certificate chain",
       [](Text text, auto& to) { return ParsePath(text, to.access.tls.certificate); }, kPath},
      {"tls.key", "FILE", "The certificate's PEM private key",
       [](Text text, auto& to) { return ParsePath(text, to.access.tls.key); }, kPath},
      {"tls.client_ca", "FILE", "Require client certificates that these authorities signed",
       [](Text text, auto& to) { return ParsePath(text, to.access.tls.client_ca); }, kPath},
      {"token_file", "FILE", "Require one of these bearer tokens",
       [](Text text, auto& to) { return ParsePath(text, to.access.token_file); }, kPath},
      {"operator", "KIND:NAME", "token:NAME or certificate:NAME may list everyone's streams",
       AddOperator, kList},
  };
}

Table LimitSettings() {
  return {
      {"limits.memory", "SIZE", "The whole process (default: most of its container's or machine's)",
       [](Text text, auto& to) { return ParseBytes(text, kMostMemory, to.server.limits.memory); }},
      {"limits.streams", "N", "Open streams",
       [](Text text, auto& to) { return ParseCount(text, kMostCount, to.server.limits.streams); }},
      {"limits.message_bytes", "SIZE", "One request message",
       [](Text text, auto& to) {
         return ParseBytes(text, INT_MAX, to.server.limits.message_bytes);
       }},
      {"limits.message_commands", "N", "Commands in one request message",
       [](Text text, auto& to) {
         return ParseCount(text, kMostCount, to.server.limits.message_commands);
       }},
      {"limits.result_bytes", "SIZE", "The results of one framed chunk or one unary call",
       [](Text text, auto& to) {
         return ParseBytes(text, INT_MAX, to.server.limits.result_bytes);
       }},
      {"limits.recording_bytes", "SIZE",
       "A recording that is posted to the HTTP port, and its results",
       [](Text text, auto& to) {
         return ParseBytes(text, kMostCount, to.server.http.recording_bytes);
       }},
      {"limits.call_queued_bytes", "SIZE", "Requests and answers that one call may queue",
       [](Text text, auto& to) {
         return ParseBytes(text, kMostCount, to.server.limits.call_queued_bytes);
       }},
      {"limits.queued_bytes", "SIZE", "The same, for all calls together",
       [](Text text, auto& to) {
         return ParseBytes(text, kMostCount, to.server.limits.queued_bytes);
       }},
      {"limits.idle_timeout", "TIME", "Close a stream that is idle this long; 0 never does",
       [](Text text, auto& to) {
         return ParseDuration(text, kMayBeZero, to.server.limits.idle_timeout);
       }},
      {"limits.overload_wait", "TIME", "Shed load once streams wait this long; 0 never does",
       [](Text text, auto& to) {
         return ParseDuration(text, kMayBeZero, to.server.limits.overload_wait);
       }},
      {"limits.shared_delay", "TIME", "Delay that all streams share before some are handed back",
       [](Text text, auto& to) {
         return ParseDuration(text, kMayBeZero, to.server.limits.shared_delay);
       }},
      {"limits.batch_wait", "TIME",
       "Longest wait for a fuller batch of paced streams; 0 never waits",
       [](Text text, auto& to) {
         return ParseDuration(text, kMayBeZero, to.server.limits.batch_wait);
       }},
      {"limits.chunk_elements", "N", "Elements in one input of one chunk",
       [](Text text, auto& to) {
         return ParseCount(text, kMostCount, to.model_limits.chunk_elements);
       }},
      {"limits.trips", "N", "Trips in one chunk of a Loop that has no bound of its own",
       [](Text text, auto& to) { return ParseCount(text, 65536, to.model_limits.trips); }},
      {"limits.plans", "N", "Compiled plans kept for one model",
       [](Text text, auto& to) { return ParseCount(text, kMostCount, to.model_limits.plans); }},
      {"limits.model_bytes", "SIZE", "Memory for one model's weights",
       [](Text text, auto& to) {
         return ParseBytes(text, kMostCount, to.model_limits.memory_bytes);
       }},
  };
}

}  // namespace

const Table& ServerSettingTable() {
  static const Table kTable = [] {
    Table all;
    for (const Table& part :
         {ProcessSettings(), StoreSettings(), AccessSettings(), LimitSettings()}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }();
  return kTable;
}

absl::Status CheckCombination(const ServerSettings& settings) {
  const TlsFiles& tls = settings.access.tls;
  if (tls.certificate.empty() != tls.key.empty() || (!tls.client_ca.empty() && !tls.enabled())) {
    return absl::InvalidArgumentError("TLS needs both --tls-certificate and --tls-key");
  }
  for (const std::string& name : settings.server.operators) {
    const bool by_token = name.starts_with("token:");
    if (!(by_token ? settings.access.token_file : tls.client_ca).empty()) continue;
    return absl::InvalidArgumentError(absl::StrCat("--operator ", name, " needs ",
                                                   by_token ? "--token-file" : "--tls-client-ca"));
  }
  const StoreOptions& store = settings.store;
  if (store.certificate_file.empty() != store.key_file.empty()) {
    return absl::InvalidArgumentError("--store-certificate-file and --store-key-file go together");
  }
  if (store.redis && !store.redis->tls && !(store.ca_file + store.key_file).empty()) {
    return absl::InvalidArgumentError("the store's TLS files need an address with rediss://");
  }
  return absl::OkStatus();
}

}  // namespace runnel

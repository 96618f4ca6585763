// `runnel serve`: serves models until it is told to stop.
#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include <csignal>

#include "cli/command.h"
#include "cli/flags/setting_flags.h"
#include "cli/signals.h"
#include "config/reloader.h"
#include "pipeline/settings/model_settings.h"
#include "pipeline/settings/values.h"
#include "server/access/access.h"
#include "server/keys/key_protocol.h"
#include "server/log/library_log.h"
#include "server/monitoring/pages.h"
#include "server/store/sequence_store.h"
#include "server/triton/triton_protocol.h"
#include "server/web/web_protocol.h"

namespace runnel {
namespace {

std::string WithPort(const std::string& address, int port) {
  return absl::StrCat(address.substr(0, address.rfind(':')), ":", port);
}

absl::Status Serve(ServerSettings settings, Reloader& reloader, const Catalog& catalog) {
  settings.server.memory = MemoryBudget::ForProcess(settings.server.limits.memory);
  spdlog::info("memory limit: {}", SizeText(settings.server.memory->limit()));
  Access access(settings.access);
  if (absl::Status status = access.Guard(settings.server); !status.ok()) return status;
  absl::StatusOr<std::unique_ptr<RedisStore>> store = nullptr;
  if (settings.store.redis) store = RedisStore::Connect(settings.store);
  if (!store.ok()) return store.status();
  std::unique_ptr<SequenceStore> sequences;
  if (*store != nullptr) {
    spdlog::info("keys and sequences are shared through Redis at {}", (*store)->name());
    sequences = std::make_unique<SequenceStore>(**store);
  }
  settings.server.protocols.push_back(KeyProtocol(store->get(), settings.store.key_expiry));
  settings.server.protocols.push_back(TritonProtocol(sequences.get()));
  settings.server.protocols.emplace_back(NewWebProtocol);
  if (absl::Status status = reloader.Start(settings.server.memory); !status.ok()) return status;

  const auto server = Server::Start(settings.server, catalog);
  if (!server.ok()) return server.status();
  const auto metrics = MetricsPort::Start(
      settings.metrics_listen, StatusPages(**server, catalog, reloader.statistics(), store->get()));
  if (!metrics.ok()) return metrics.status();
  const HttpPort* http = (*server)->http();
  spdlog::info(
      "listening on {}, metrics on {}{}", WithPort(settings.server.listen, (*server)->port()),
      WithPort(settings.metrics_listen, (*metrics)->port()),
      http != nullptr ? ", HTTP on " + WithPort(settings.server.http.listen, http->port()) : "");

  while (NextSignal() == SIGHUP) reloader.Ask();
  spdlog::info("draining; streams open: {}", (*server)->statistics().streams_open.load());
  (*server)->Drain();
  spdlog::info("stopped");
  return absl::OkStatus();
}

class ServeCommand : public Command {
 public:
  std::vector<Flag> Flags() override {
    const auto add_path = [this](const std::string& text) {
      return ParsePath(text, given_.models.emplace_back().path);
    };
    const auto set_config = [this](const std::string& text) {
      return ParsePath(text, config_path_);
    };
    return Join(
        {{Repeatable(
              {"MODEL", "", "An ONNX file, a NAME.pipeline.yaml, or a folder of models", add_path}),
          {"--config", "FILE", "A YAML configuration, which flags override", set_config}},
         SettingFlags(ModelSettingTable(), for_all_models_.settings),
         SettingFlags(ServerSettingTable(), given_.server)});
  }

  absl::Status Run() override {
    if (given_.models.empty() && config_path_.empty()) {
      return UsageError("give a model file, a folder of models, or --config FILE");
    }
    given_.models.push_back(for_all_models_);
    Catalog catalog;
    Reloader reloader(config_path_, given_, catalog);
    const absl::StatusOr<ServerSettings> settings = reloader.Settings();
    if (!settings.ok()) return settings.status();
    if (const absl::Status status = CheckCombination(*settings); !status.ok()) {
      return UsageError(std::string(status.message()));
    }
    BoundGrpcReadBuffers();
    StartLog(settings->log);
    LogForLibraries();
    CatchSignals();
    return Serve(*settings, reloader, catalog);
  }

 private:
  std::string config_path_;
  Config given_;
  ModelEntry for_all_models_;
};

}  // namespace

std::unique_ptr<Command> NewServeCommand() { return std::make_unique<ServeCommand>(); }

}  // namespace runnel

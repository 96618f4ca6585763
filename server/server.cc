#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/version_info.h>
#include <linux/tcp.h>
#include <netinet/in.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include "server/cpu_count.h"
#include "server/health/health_protocol.h"
#include "server/http/port.h"
#include "server/incident_log.h"
#include "server/native/native_protocol.h"
#include "server/net/acceptor.h"
#include "server/net/grpc_intake.h"
#include "server/rpc/call.h"
#include "server/rpc/event_loop.h"
#include "server/rpc/grpc_events.h"
#include "server/rpc/heartbeat.h"
#include "server/rpc/memory_guard.h"

namespace runnel {
namespace {

constexpr std::chrono::seconds kSweepInterval{1};
// For clients to acknowledge the end of their connections, so that closing loses them no data.
constexpr std::chrono::seconds kGoodbye{1};
// For clients to read the checkpoints of the streams that stayed to the end of a drain.
constexpr std::chrono::milliseconds kLastCheckpoints{2000};

int ToInt(int64_t value) { return static_cast<int>(std::min<int64_t>(value, INT_MAX)); }

void Configure(const ServerOptions& options, grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(ToInt(options.limits.message_bytes));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, ToInt(options.keepalive.count()));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, ToInt(options.keepalive.count()));
  // Newer gRPC waits for a ping's answer by this instead, and by default for a minute.
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", ToInt(options.keepalive.count()));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // By default gRPC drops a client that pings more often than every five minutes.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 500);
  // Newer gRPC refuses calls once 1,000 wait to be accepted, as they do when a replica goes.
  builder.AddChannelArgument("grpc.server.max_pending_requests", 100'000);
  builder.AddChannelArgument("grpc.server.max_pending_requests_hard_limit", 100'000);
  // See BoundGrpcReadBuffers.
  builder.AddChannelArgument(GRPC_ARG_TCP_MAX_READ_CHUNK_SIZE, 128 << 10);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
}

class RunningServer final : public Server {
 public:
  RunningServer(const ServerOptions& options, const Catalog& catalog, grpc::ServerBuilder& builder)
      : drain_timeout_(options.drain_timeout),
        keep_replaced_(options.keep_replaced),
        threads_(options.threads > 0 ? options.threads : UsableCpus()),
        queue_(builder.AddCompletionQueue()),
        events_(*queue_, calls_),
        loop_(events_),
        heartbeat_(*queue_),
        scheduler_({.limits = options.limits,
                    .workers = threads_,
                    .protect_latency = true,
                    .memory = options.memory != nullptr
                                  ? options.memory
                                  : MemoryBudget::ForProcess(options.limits.memory),
                    .wake = [this] { loop_.Wake(); },
                    .write_incidents = LogIncidents}),
        host_{catalog, scheduler_, *queue_, calls_, options.authenticate, threads_, options.http} {
    if (!host_.authenticate) host_.authenticate = [](const auto&) { return std::string(); };
    protocols_.push_back(NewNativeProtocol(host_, options.operators));
    protocols_.push_back(NewHealthProtocol(host_));
    for (const ProtocolFactory& factory : options.protocols) protocols_.push_back(factory(host_));
  }

  ~RunningServer() override {
    if (server_ != nullptr) Drain();
    heartbeat_.Stop();
    memory_guard_.reset();
    if (http_loop_) http_loop_->Stop();
    loop_.Stop();
  }

  absl::Status Listen(const ServerOptions& options, grpc::ServerBuilder& builder) {
    Configure(options, builder);
    absl::StatusOr<ListeningSockets> sockets = ListeningSockets::Bind(options.listen, "--listen");
    if (!sockets.ok()) return sockets.status();
    std::optional<ListeningSockets> http_sockets;
    if (!options.http.listen.empty()) {
      auto bound = ListeningSockets::Bind(options.http.listen, "--http-listen");
      if (!bound.ok()) return bound.status();
      http_sockets.emplace(*std::move(bound));
    }
    // As gRPC's own listener does. The second drops a peer that takes nothing for that long.
    sockets->SetOption(IPPROTO_TCP, TCP_NODELAY, 1);
    sockets->SetOption(IPPROTO_TCP, TCP_USER_TIMEOUT, ToInt(options.keepalive.count()));
    Acceptor::Handler intake = AddIntake(builder, options.credentials);
    for (const auto& protocol : protocols_) {
      if (grpc::Service* service = protocol->service()) builder.RegisterService(service);
    }
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::InternalError("gRPC could not start");
    for (const auto& protocol : protocols_) protocol->Start();
    loop_.Start(scheduler_, threads_, "runnel-worker");
    if (http_sockets) StartHttp(*std::move(http_sockets), options);
    heartbeat_.Start();
    acceptor_ = std::make_unique<Acceptor>(*std::move(sockets), std::move(intake));
    memory_guard_.emplace(host_, port());
    sweeper_ = std::thread(&RunningServer::Sweep, this, options.access_changed);
    return absl::OkStatus();
  }

  void Drain() override {
    std::call_once(drained_, [this] {
      Clock::time_point deadline = Clock::now() + drain_timeout_;
      host_.draining = true;
      BeforeStreamsEnd(drain_timeout_);
      scheduler_.Drain();
      calls_.Drain();
      AwaitNoStreams(deadline);

      host_.stopping = true;
      stop_sweeping_.set_value();
      sweeper_.join();
      const std::chrono::milliseconds grace = std::min(kLastCheckpoints, drain_timeout_);
      BeforeStreamsEnd(grace);
      if (scheduler_.EndDrain() > 0) deadline = Clock::now() + grace;
      calls_.Drain();
      calls_.AwaitNoneInProgress(deadline);
      AwaitNoStreams(deadline);
      for (const auto& protocol : protocols_) protocol->FinishDrain(deadline);
      acceptor_->Stop();
      if (http_ != nullptr) http_->Close();
      server_->Shutdown(std::chrono::system_clock::now() + kGoodbye);
      calls_.AwaitNoneAlive();
    });
  }

  int port() const override { return acceptor_->port(); }
  const HttpPort* http() const override { return http_.get(); }
  int threads() const override { return threads_; }
  Condition condition() const override {
    if (!heartbeat_.alive() || (http_ != nullptr && !http_->alive())) return Condition::kStuck;
    if (host_.draining) return Condition::kDraining;
    return acceptor_->has_room() ? Condition::kReady : Condition::kOutOfDescriptors;
  }
  int64_t connections_refused() const override {
    return acceptor_->refused() + (http_ != nullptr ? http_->connections_refused() : 0);
  }
  const Statistics& statistics() const override { return host_.scheduler.statistics(); }
  MemoryBudget& memory() const override { return *scheduler_.memory(); }
  const Limits& limits() const override { return scheduler_.limits(); }

 private:
  // It has workers of its own, since no thread can wait in both libraries. Any worker runs any
  // stream.
  void StartHttp(ListeningSockets sockets, const ServerOptions& options) {
    http_ = HttpPort::Create(
        {.service = [this](HttpRequest request) { return Route(host_.routes, std::move(request)); },
         .tls = options.http.tls,
         .timeout = options.http.timeout,
         .keepalive = options.keepalive,
         .has_room =
             [&budget = memory()] {
               return budget.resident() <= budget.At(MemoryLevel::kSmallWork);
             },
         .side_threads = threads_});
    http_loop_.emplace(*http_).Start(scheduler_, threads_, "runnel-http");
    http_->Listen(std::move(sockets));
  }

  // Most of the `time` is kept for clients to read their checkpoints.
  void BeforeStreamsEnd(std::chrono::milliseconds time) {
    const Clock::time_point deadline = Clock::now() + time / 4;
    for (const auto& protocol : protocols_) protocol->BeforeStreamsEnd(deadline);
  }

  void Sweep(const std::function<bool()>& access_changed) {
    while (sweeping_stopped_.wait_for(kSweepInterval) == std::future_status::timeout) {
      scheduler_.Sweep();
      host_.catalog.ReleaseUnused(keep_replaced_);
      if (access_changed && access_changed()) calls_.Reauthenticate();
    }
  }

  void AwaitNoStreams(Clock::time_point deadline) const {
    while (statistics().streams_open > 0 && Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  const std::chrono::milliseconds drain_timeout_;
  const std::chrono::milliseconds keep_replaced_;
  const int threads_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  CallRegistry calls_;
  GrpcEvents events_;
  EventLoop loop_;
  std::unique_ptr<HttpPort> http_;
  std::optional<EventLoop> http_loop_;
  Heartbeat heartbeat_;
  Scheduler scheduler_;
  ProtocolHost host_;
  std::vector<std::unique_ptr<Protocol>> protocols_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Acceptor> acceptor_;
  std::promise<void> stop_sweeping_;
  std::future<void> sweeping_stopped_ = stop_sweeping_.get_future();
  std::thread sweeper_;
  std::optional<MemoryGuard> memory_guard_;
  std::once_flag drained_;
};

}  // namespace

void BoundGrpcReadBuffers() {
  // Current releases have no such choice: see MemoryGuard::CloseIdleConnections.
#if GRPC_CPP_VERSION_MAJOR == 1 && GRPC_CPP_VERSION_MINOR == 51
  setenv("GRPC_EXPERIMENTS", "-tcp_read_chunks", /*replace=*/0);
#endif
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options,
                                                      const Catalog& catalog) {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  auto server = std::make_unique<RunningServer>(options, catalog, builder);
  if (absl::Status status = server->Listen(options, builder); !status.ok()) return status;
  return server;
}

}  // namespace runnel

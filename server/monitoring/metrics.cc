#include "server/monitoring/metrics.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "engine/model.h"
#include "server/http/port.h"
#include "server/monitoring/metric_families.h"

namespace runnel {
namespace {

using Labels = MetricFamilies::Labels;

constexpr double kNanosecondsInSecond = 1e9;

// If further streams are like those that are open.
double CapacityLeft(const Statistics& statistics) {
  constexpr double kFull = 0.9;
  const auto open = static_cast<double>(statistics.streams_open);
  double capacity = static_cast<double>(statistics.streams_allowed);
  if (const double utilization = statistics.utilization; open > 0 && utilization > 0) {
    capacity = std::min(capacity, std::floor(open * kFull / utilization));
  }
  return std::max(capacity - open, 0.0);
}

void AddServer(const Server& server, MetricFamilies& out) {
  const Limits& limits = server.limits();
  const Statistics& statistics = server.statistics();
  out.AddGauge("runnel_build_info", "The release, and what it runs on.", 1,
               {{"version", RUNNEL_VERSION},
                {"instruction_set", std::string(InstructionSet())},
                {"grpc", grpc::Version()}});
  out.AddGauge("runnel_ready", "1 while the server takes new connections and streams.",
               server.condition() == Condition::kReady);
  out.AddCounter("runnel_connections_refused_total", "For lack of file descriptors or memory.",
                 server.connections_refused());
  out.AddGauge("runnel_workers", "Threads that run chunks.", server.threads());
  out.AddCounter("runnel_worker_busy_seconds_total", "Time spent on streams and keyed calls.",
                 statistics.nanoseconds_in_use() / kNanosecondsInSecond);
  out.AddGauge("runnel_worker_utilization_ratio", "Share of the workers' last second in use.",
               statistics.utilization);
  out.AddGauge("runnel_capacity_left_streams", "Estimate of how many more streams would fit.",
               CapacityLeft(statistics));
  out.AddGauge("runnel_streams_limit", "The configured limit on open streams.", limits.streams);
  out.AddGauge("runnel_overloaded", "1 while the server sheds load.", statistics.overloaded);
  out.AddGauge("runnel_queued_bytes", "Requests not yet answered and answers not yet written.",
               statistics.queued_bytes);
}

void AddHttp(const HttpCounts& counts, MetricFamilies& out) {
  out.AddGauge("runnel_http_connections", "Connections to the HTTP port.", counts.connections);
  out.AddGauge("runnel_websockets_open", "Those of them that are WebSockets.", counts.websockets);
  // These start at zero, so that a rate shows the first of them.
  static const std::set<size_t> kCommon = {101, 200, 400, 401, 403, 500, 503};
  for (size_t code = 0; code < counts.responses.size(); ++code) {
    if (counts.responses[code] == 0 && !kCommon.contains(code)) continue;
    out.AddCounter("runnel_http_requests_total", "Requests answered on the HTTP port.",
                   counts.responses[code], {{"code", std::to_string(code)}});
  }
}

void AddMemory(const Server& server, MetricFamilies& out) {
  MemoryBudget& budget = server.memory();
  budget.Measure();
  out.AddGauge("runnel_memory_limit_bytes", "The limit on the process's memory.", budget.limit());
  out.AddGauge("runnel_memory_resident_bytes", "The process's resident set.", budget.resident());
  int64_t used = 0;
  const auto add_held = [&](std::string_view use, int64_t bytes) {
    out.AddGauge("runnel_memory_held_bytes", "What holds the memory in use.", bytes,
                 {{"use", std::string(use)}});
    used += bytes;
  };
  for (size_t use = 0; use < kMemoryUseNames.size(); ++use) {
    add_held(kMemoryUseNames[use], budget.held(static_cast<MemoryUse>(use)));
  }
  const int64_t other = budget.other();
  const int64_t messages = std::min<int64_t>(server.statistics().queued_bytes, other);
  add_held("messages", messages);
  add_held("other", other - messages);
  out.AddGauge("runnel_memory_used_bytes", "Resident, or set aside for work that was admitted.",
               used);
  for (size_t work = 0; work < kWorkNames.size(); ++work) {
    out.AddCounter("runnel_memory_refusals_total", "Work that was refused for lack of memory.",
                   budget.refusals(static_cast<Work>(work)),
                   {{"work", std::string(kWorkNames[work])}});
  }
}

void AddCompiles(const std::string& name, const ModelStatistics& model, MetricFamilies& out) {
  for (const auto& [result, count] : {std::pair{"done", &model.compiles_done},
                                      {"failed", &model.compiles_failed},
                                      {"cancelled", &model.compiles_cancelled}}) {
    out.AddCounter("runnel_compiles_total", "Compiles of plans for chunks of new shapes.", *count,
                   {{"model", name}, {"result", result}});
  }
  out.AddCounter("runnel_compile_seconds_total", "Time that those took.",
                 model.compile_nanoseconds / kNanosecondsInSecond, {{"model", name}});
}

void AddStages(const std::string& name, const ModelStatistics& model, MetricFamilies& out) {
  for (const auto& [stage, nanoseconds] : model.StageNanoseconds()) {
    out.AddCounter("runnel_stage_seconds_total", "Time spent in a stage of a pipeline.",
                   nanoseconds / kNanosecondsInSecond, {{"model", name}, {"stage", stage}});
  }
}

void AddErrors(const std::string& name, const ModelStatistics& model, MetricFamilies& out) {
  // Those that clients commonly cause start at zero, so that a rate shows the first of them.
  static const std::set<absl::StatusCode> kCommon = {absl::StatusCode::kInvalidArgument,
                                                     absl::StatusCode::kFailedPrecondition};
  for (size_t number = 0; number < model.errors.size(); ++number) {
    const auto code = static_cast<absl::StatusCode>(number);
    if (model.errors[number] == 0 && !kCommon.contains(code)) continue;
    out.AddCounter("runnel_errors_total", "Chunks and other commands that failed.",
                   model.errors[number],
                   {{"model", name}, {"code", absl::StatusCodeToString(code)}});
  }
  const auto labels = [&](size_t cause) -> Labels {
    return {{"model", name}, {"reason", std::string(kCauseNames[cause])}};
  };
  for (size_t cause = 0; cause < kCauseNames.size(); ++cause) {
    if (static_cast<Cause>(cause) != Cause::kIdle) {
      out.AddCounter("runnel_rejections_total", "New streams that were refused.",
                     model.rejections[cause], labels(cause));
    }
    if (static_cast<Cause>(cause) != Cause::kStreamLimit &&
        static_cast<Cause>(cause) != Cause::kMemory) {
      out.AddCounter("runnel_handbacks_total", "Streams that the server ended with a checkpoint.",
                     model.handed_back[cause], labels(cause));
    }
  }
  for (const Cause cause : {Cause::kOverload, Cause::kDrain}) {
    const auto index = static_cast<size_t>(cause);
    out.AddCounter("runnel_notices_total", "Times that a stream was asked to move, and kept.",
                   model.notices[index], labels(index));
  }
}

void AddModel(const std::string& name, const ModelStatistics& model, MetricFamilies& out) {
  const Labels labels = {{"model", name}};
  out.AddCounter("runnel_chunks_total", "Chunks answered; for a framed model, windows.",
                 model.chunks, labels);
  out.AddGauge("runnel_streams_open", "Streams that are open.", model.streams_open, labels);
  out.AddCounter("runnel_streams_opened_total", "Streams opened.", model.streams_opened, labels);
  out.AddCounter("runnel_resumes_total", "Streams opened from a checkpoint.", model.resumes,
                 labels);
  out.AddCounter("runnel_checkpoints_total", "Checkpoints written.", model.checkpoints, labels);
  for (size_t update = 0; update < kOnUpdateNames.size(); ++update) {
    out.AddCounter("runnel_updates_total", "Live streams that came from other weights.",
                   model.updates[update],
                   {{"model", name}, {"outcome", std::string(kOnUpdateNames[update])}});
  }
  for (size_t outcome = 0; outcome < kOutcomeNames.size(); ++outcome) {
    out.AddCounter("runnel_keyed_events_total", "Events of the keyed call.",
                   model.keyed_events[outcome],
                   {{"model", name}, {"outcome", std::string(kOutcomeNames[outcome])}});
  }
  out.AddHistogram("runnel_keyed_request_seconds",
                   "From reading a request of keyed events to having its answer.",
                   model.keyed_latency, kNanosecondsInSecond, labels);
  out.AddCounter("runnel_sequence_restarts_total", "Triton sequences started while they were live.",
                 model.sequence_restarts, labels);
  AddStages(name, model, out);
  AddErrors(name, model, out);
  AddCompiles(name, model, out);
  out.AddHistogram("runnel_batch_size", "Streams in one run of the engine.", model.batch_size, 1,
                   labels);
  out.AddHistogram("runnel_queue_wait_seconds", "From reading a chunk to starting on it.",
                   model.queue_wait, kNanosecondsInSecond, labels);
  out.AddHistogram("runnel_compute_seconds", "Time for one batch.", model.compute_time,
                   kNanosecondsInSecond, labels);
  out.AddHistogram("runnel_chunk_latency_seconds", "From reading a chunk to having its answer.",
                   model.latency, kNanosecondsInSecond, labels);
}

}  // namespace

std::string FormatMetrics(const Server& server, const Catalog& catalog) {
  static const ModelStatistics kUnused;
  MetricFamilies out;
  AddServer(server, out);
  if (server.http() != nullptr) AddHttp(server.http()->counts(), out);
  AddMemory(server, out);
  std::map<std::string, const ModelStatistics*> models = server.statistics().Models();
  for (const auto& model : catalog.List()) {
    models.emplace(model->name, &kUnused);
    out.AddGauge("runnel_model_info", "The versions that new streams can open.", 1,
                 {{"model", model->name},
                  {"version", std::to_string(model->version)},
                  {"fingerprint", model->fingerprint}});
  }
  for (const auto& [name, model] : models) AddModel(name, *model, out);
  return out.Text();
}

}  // namespace runnel

// `runnel load`: measures a service's throughput and latency.
#include <absl/strings/str_format.h>

#include <iostream>

#include "cli/command.h"
#include "cli/common/cpu_time.h"
#include "cli/common/remote_model.h"
#include "cli/drivers/load_run.h"
#include "cli/inputs/load_chunks.h"
#include "cli/report/text_table.h"
#include "formats/json.h"
#include "server/cpu_count.h"

namespace runnel {
namespace {

Json LatencyJson(const Latencies& latencies) {
  Json json = Json::object();
  for (const auto& [name, share] :
       {std::pair{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1.0}}) {
    json[name] = std::chrono::duration<double, std::milli>(latencies.Quantile(share)).count();
  }
  return json;
}

std::string AsText(const Json& report) {
  std::string latency;
  for (const auto& item : report["latency_ms"].items()) {
    absl::StrAppendFormat(&latency, "%s %.3f   ", item.key(), item.value().get<double>());
  }
  const auto whole = [&](const char* key) {
    return absl::StrFormat("%.0f", report[key].get<double>());
  };
  return AlignColumns({
      {"streams", whole("streams")},
      {"chunks a second", whole("chunks_per_second")},
      {"latency, ms", latency},
      {"errors", whole("errors")},
      {"chunks not sent", whole("unsent")},
      {"resumes", whole("resumes")},
      {"updates", whole("updates")},
      {"client's CPU", absl::StrFormat("%.2f s", report["client_cpu_seconds"].get<double>())},
  });
}

class LoadCommand : public Command {
 public:
  std::vector<Flag> Flags() override {
    return Join({
        {Required({"--streams", "N", "Streams to open", SetPositive(plan_.streams, 1'000'000)}),
         {"--rate", "N", "Chunks a second for each stream (default: flat out)",
          SetPositive(plan_.rate)},
         {"--ahead", "N", "Flat out, chunks under way for each stream (default 1)",
          SetPositive(plan_.ahead, 4096)},
         {"--connections", "N", "Connections to each server (default 1)",
          SetPositive(connections_, 10'000)},
         {"--duration", "TIME", "How long to measure (default 10s)", SetDuration(plan_.duration)},
         {"--warmup", "TIME", "How long to send before that (default 1s)",
          SetDuration(plan_.warmup, /*least=*/{})},
         {"--json", "", "Print JSON", SetTrue(json_)}},
        remote_.Flags(),
        inputs_.Flags(),
    });
  }

  absl::Status Run() override {
    if (plan_.rate > 0 && plan_.ahead > 1) {
      return UsageError("--ahead and --rate exclude each other");
    }
    // More clients than CPUs would spend their time waking each other's threads.
    const int connections = std::min(connections_, plan_.streams);
    const int count = std::min(connections, UsableCpus());
    std::vector<client::Client> clients;
    for (int i = 0; i < count; ++i) {
      remote_.connection.connections = (connections + i) / count;
      absl::StatusOr<client::Client> client = client::Client::Connect(remote_.Logged("load"));
      if (!client.ok()) return client.status();
      clients.push_back(*std::move(client));
    }
    const auto model = clients[0].Describe(remote_.stream.model, remote_.stream.version);
    if (!model.ok()) return model.status();
    inputs_.set_piece_seconds(plan_.rate > 0 ? 1 / plan_.rate : kPacketSeconds);
    const absl::StatusOr<LoadInput> input = LoadChunks(inputs_, *model);
    if (!input.ok()) return input.status();
    remote_.stream.sample_rate = input->sample_rate;

    const auto report = RunLoad(clients, remote_.stream, ViewsOf(input->chunks), plan_);
    if (!report.ok()) return report.status();
    const Json json = AsJson(*report, clients);
    std::cout << (json_ ? JsonText(json, 2) + "\n" : AsText(json));
    return report->first_error;
  }

 private:
  static constexpr double kPacketSeconds = 0.02;

  Json AsJson(const LoadReport& report, const std::vector<client::Client>& clients) const {
    const double seconds = std::chrono::duration<double>(plan_.duration).count();
    int64_t resumes = 0;
    for (const client::Client& client : clients) resumes += client.resumes();
    return {{"model", remote_.stream.model},
            {"streams", plan_.streams},
            {"rate", plan_.rate > 0 ? Json(plan_.rate) : Json()},
            {"seconds", seconds},
            {"chunks", report.chunks},
            {"chunks_per_second", static_cast<double>(report.chunks) / seconds},
            {"latency_ms", LatencyJson(report.latencies)},
            {"kept_latency_ms", LatencyJson(report.kept_latencies)},
            {"chunks_in_all", report.chunks_in_all},
            {"errors", report.errors},
            {"unsent", report.unsent},
            {"resumes", resumes},
            {"updates", report.updates},
            {"client_cpu_seconds", CpuSeconds()}};
  }

  RemoteModel remote_;
  InputFiles inputs_;
  LoadPlan plan_;
  int connections_ = 1;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> NewLoadCommand() { return std::make_unique<LoadCommand>(); }

}  // namespace runnel

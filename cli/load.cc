// `runnel load`: measures a service's throughput and latency.
#include <absl/strings/str_format.h>

#include <ctime>
#include <iostream>
#include <random>

#include "cli/command.h"
#include "cli/common/json.h"
#include "cli/common/remote_model.h"
#include "cli/common/text_table.h"
#include "cli/drivers/load_run.h"
#include "cli/inputs/input_files.h"
#include "config/values.h"

namespace runnel {
namespace {

constexpr size_t kDistinctChunks = 16;

struct OwnedInput {
  std::string name;
  Tensor tensor;
};
using Chunk = std::vector<OwnedInput>;

// Quiet noise, or zeros where the input is not floating-point. A free axis has size 1, but a time
// axis has `rows` steps, and a framed input `rows` samples; by default, one step or one hop.
Tensor NoiseFor(const client::TensorInfo& input, int rows, std::minstd_rand& random) {
  Tensor tensor = {input.type, input.shape};
  if (input.time_axis && rows != 0 && tensor.shape[*input.time_axis] == kAnySize) {
    tensor.shape[*input.time_axis] = rows;
  }
  std::replace(tensor.shape.begin(), tensor.shape.end(), kAnySize, int64_t{1});
  if (input.window != 0)
    tensor = {DataType::kFloat32, {rows != 0 ? rows : input.hop, input.channels}};
  std::vector<float> values(ElementCount(tensor.shape));
  if (IsFloat(tensor.type)) {
    std::uniform_real_distribution<float> noise(0, 0.1F);
    for (float& value : values) value = noise(random);
  }
  tensor.bytes.resize(values.size() * ByteSize(tensor.type));
  FromFloats(values, tensor.type, tensor.bytes.data());
  return tensor;
}

std::vector<Chunk> NoiseChunks(const client::ModelDescription& model, int rows) {
  std::minstd_rand random;
  std::vector<Chunk> chunks(kDistinctChunks);
  for (Chunk& chunk : chunks) {
    for (const client::TensorInfo& input : model.inputs) {
      chunk.push_back({input.name, NoiseFor(input, rows, random)});
    }
  }
  return chunks;
}

// The first chunks of the first stream.
absl::StatusOr<std::vector<Chunk>> ChunksFrom(InputFiles& files,
                                              const client::ModelDescription& model) {
  if (absl::Status status = files.Load(); !status.ok()) return status;
  const absl::StatusOr<Recording> recording = files.Open(model);
  if (!recording.ok()) return recording.status();
  std::vector<Chunk> chunks;
  for (std::vector<Slice> slices; chunks.size() < kDistinctChunks;) {
    const absl::StatusOr<bool> more = recording->Read(std::ssize(chunks), slices);
    if (!more.ok()) return more.status();
    if (!*more) break;
    Chunk& chunk = chunks.emplace_back();
    for (size_t i = 0; i < slices.size(); ++i) {
      const auto& [type, shape, bytes] = slices[i].first;
      chunk.push_back({recording->tracks()[i].input,
                       {type, {shape.begin(), shape.end()}, {bytes.begin(), bytes.end()}}});
    }
  }
  if (chunks.empty()) return absl::InvalidArgumentError("the input fills no whole chunk");
  return chunks;
}

std::vector<client::Inputs> ViewsOf(const std::vector<Chunk>& chunks) {
  std::vector<client::Inputs> views(chunks.size());
  for (size_t i = 0; i < chunks.size(); ++i) {
    for (const auto& [name, tensor] : chunks[i]) views[i].push_back({name, tensor.view()});
  }
  return views;
}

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
      {"client's CPU", absl::StrFormat("%.2f s", report["client_cpu_seconds"].get<double>())},
  });
}

class LoadCommand : public Command {
 public:
  std::vector<Flag> Flags() override {
    using std::chrono::milliseconds;
    const auto set_duration = [this](const std::string& text) {
      return ParseDuration(text, milliseconds(1), plan_.duration);
    };
    const auto set_warmup = [this](const std::string& text) {
      return ParseDuration(text, milliseconds(0), plan_.warmup);
    };
    return Join({
        {Required({"--streams", "N", "Streams to open", SetPositive(plan_.streams, 1'000'000)}),
         {"--rate", "N", "Chunks a second for each stream (default: flat out)",
          SetPositive(plan_.rate)},
         {"--ahead", "N", "Flat out, chunks under way for each stream (default 1)",
          SetPositive(plan_.ahead, 4096)},
         {"--connections", "N", "Connections to each server (default 1)",
          SetPositive(connections_, 1024)},
         {"--duration", "TIME", "How long to measure (default 10s)", set_duration},
         {"--warmup", "TIME", "How long to send before that (default 1s)", set_warmup},
         {"--json", "", "Print JSON", SetTrue(json_)}},
        remote_.Flags(),
        inputs_.Flags(),
    });
  }

  absl::Status Run() override {
    if (plan_.rate > 0 && plan_.ahead > 1)
      return UsageError("--ahead and --rate exclude each other");
    std::vector<client::Client> clients;
    while (std::ssize(clients) < std::min(connections_, plan_.streams)) {
      absl::StatusOr<client::Client> client = client::Client::Connect(remote_.connection);
      if (!client.ok()) return client.status();
      clients.push_back(*std::move(client));
    }
    const auto model = clients[0].Describe(remote_.stream.model, remote_.stream.version);
    if (!model.ok()) return model.status();
    const absl::StatusOr<std::vector<Chunk>> chunks =
        inputs_.empty() ? NoiseChunks(*model, inputs_.chunk_rows()) : ChunksFrom(inputs_, *model);
    if (!chunks.ok()) return chunks.status();

    const auto report = RunLoad(clients, remote_.stream, ViewsOf(*chunks), plan_);
    if (!report.ok()) return report.status();
    const Json json = AsJson(*report, clients);
    std::cout << (json_ ? JsonText(json, 2) + "\n" : AsText(json));
    return report->first_error;
  }

 private:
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
            {"chunks_in_all", report.chunks_in_all},
            {"errors", report.errors},
            {"unsent", report.unsent},
            {"resumes", resumes},
            {"client_cpu_seconds", static_cast<double>(std::clock()) / CLOCKS_PER_SEC}};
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

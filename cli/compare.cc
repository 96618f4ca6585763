// `runnel compare`: what narrower arithmetic does to a model's results and speed, on given data.
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <deque>
#include <functional>
#include <iostream>
#include <map>

#include "cli/command.h"
#include "cli/common/cpu_time.h"
#include "cli/common/local_model.h"
#include "cli/drivers/local_run.h"
#include "cli/outputs/agreement.h"
#include "cli/report/text_table.h"
#include "formats/json.h"
#include "pipeline/settings/values.h"

namespace runnel {
namespace {

// Each precision is timed over and over for this long, and its fastest pass counts.
constexpr double kTimingSeconds = 0.25;

// A recording, and one of its streams.
using StreamKey = std::pair<int64_t, int64_t>;
using OnResult = std::function<void(StreamKey, const ChunkResult&)>;

class CallingSink : public Sink {
 public:
  CallingSink(OnResult call, int64_t recording) : call_(std::move(call)), recording_(recording) {}

  absl::Status Write(const ChunkResult& result) override {
    call_({recording_, result.stream}, result);
    return absl::OkStatus();
  }
  absl::Status Finish() override { return absl::OkStatus(); }

 private:
  const OnResult call_;
  const int64_t recording_;
};

struct Trial {
  std::string precision;
  std::shared_ptr<const ServedModel> model;
  // Set if it would only be float32 again. It is then not run.
  std::string why_not_narrowed;
  std::vector<TensorInfo> outputs;
  // For each output.
  std::vector<Agreement> agreements;
  double microseconds = INFINITY;

  bool runs() const { return why_not_narrowed.empty(); }
  // Audio, and an output that is overlapped and added, is a signal, which decides nothing.
  bool decides(size_t output) const {
    return outputs[output].hop == 0 && outputs[output].content != Content::kAudio;
  }
  bool has_values(size_t output) const { return outputs[output].content != Content::kEvents; }

  void Compare(size_t output, const TensorView& expected, TensorView got) {
    if (!has_values(output)) return agreements[output].AddEvents(expected, got);
    // A pipeline's first axis is time, along which nothing is decided.
    const Shape column = {ElementCount(got.shape), 1};
    if (outputs[output].content != Content::kTensor && got.shape.size() == 1) got.shape = column;
    agreements[output].Add(Floats(expected), got);
  }
};

Json AsJson(const std::vector<Trial>& trials) {
  Json json = {{"model", trials[0].model->name}, {"precisions", Json::array()}};
  for (const Trial& trial : trials) {
    if (!trial.runs()) {
      json["precisions"].push_back({{"precision", trial.precision},
                                    {"not_narrowed", trial.why_not_narrowed},
                                    {"microseconds_per_chunk", nullptr},
                                    {"speedup", nullptr},
                                    {"outputs", Json::array()}});
      continue;
    }
    Json outputs = Json::array();
    for (size_t i = 0; i < trial.agreements.size(); ++i) {
      const Agreement& agreement = trial.agreements[i];
      outputs.push_back(
          {{"name", trial.outputs[i].name},
           {"signal_to_error_db", agreement.signal_to_error_db()},
           {"largest_error", trial.has_values(i) ? Json(agreement.largest_error()) : Json()},
           {"same_decisions", trial.decides(i) ? Json(agreement.same_decisions()) : Json()}});
    }
    json["precisions"].push_back({{"precision", trial.precision},
                                  {"microseconds_per_chunk", trial.microseconds},
                                  {"speedup", trials[0].microseconds / trial.microseconds},
                                  {"outputs", outputs}});
  }
  return json;
}

std::string AsText(const std::vector<Trial>& trials) {
  std::vector<TextRow> rows = {{"precision", "us a chunk", "speed", "output", "signal to error",
                                "largest error", "same decisions"}};
  std::string not_run;
  for (const Trial& trial : trials) {
    if (!trial.runs()) {
      absl::StrAppend(&not_run, "  ", trial.precision,
                      " was not measured, since it would run in float32: ", trial.why_not_narrowed,
                      "\n");
      continue;
    }
    rows.push_back({trial.precision, absl::StrFormat("%.2f", trial.microseconds),
                    absl::StrFormat("%.2fx", trials[0].microseconds / trial.microseconds)});
    for (size_t i = 0; i < trial.agreements.size(); ++i) {
      const Agreement& agreement = trial.agreements[i];
      const double ratio = agreement.signal_to_error_db();
      const std::string decibels =
          ratio == INFINITY ? "no error" : absl::StrFormat("%.1f dB", ratio);
      TextRow& row = i == 0 ? rows.back() : rows.emplace_back(3);
      row.insert(
          row.end(),
          {trial.outputs[i].name, trial.has_values(i) ? decibels : "",
           trial.has_values(i) ? absl::StrFormat("%.2g", agreement.largest_error()) : "",
           trial.decides(i) ? absl::StrFormat("%.2f%%", 100 * agreement.same_decisions()) : ""});
    }
  }
  return AlignColumns(std::move(rows)) + not_run;
}

class CompareCommand : public Command {
 public:
  std::vector<Flag> Flags() override {
    const auto set_threshold = [this](const std::string& text) {
      return absl::SimpleAtod(text, &threshold_) ? absl::OkStatus() : Expected("a number", text);
    };
    return Join({model_.Flags(),
                 inputs_.Flags(),
                 {{"--threshold", "X", "Where a single value's decision turns (default 0.5)",
                   set_threshold},
                  {"--json", "", "Print JSON", SetTrue(json_)}}});
  }

  absl::Status Run() override {
    if (inputs_.live()) return UsageError("the input is read several times, so it must be a file");
    absl::Status status = inputs_.Load();
    if (status.ok()) status = LoadTrials();
    if (status.ok()) status = MeasureAgreement();
    if (status.ok()) status = MeasureSpeed();
    if (status.ok()) std::cout << (json_ ? JsonText(AsJson(trials_), 2) + "\n" : AsText(trials_));
    return status;
  }

 private:
  // Float32 first; then the precision asked for, or else both others.
  absl::Status LoadTrials() {
    ModelSettings settings = model_.settings();
    const Precision asked = settings.model.precision;
    for (const auto& [precision, name] : {std::pair{Precision::kFloat32, "f32"},
                                          {Precision::kBFloat16, "bf16"},
                                          {Precision::kInt8, "int8"}}) {
      if (!trials_.empty() && asked != Precision::kFloat32 && asked != precision) continue;
      settings.model.precision = precision;
      const auto model = model_.LoadFor(inputs_, settings);
      if (!model.ok()) return model.status();
      trials_.push_back(
          {name, *model, WhyNotNarrowed(**model, precision), DescriptionOf(**model).outputs});
    }
    return absl::OkStatus();
  }

  absl::Status Pass(const Trial& trial, const OnResult& on_result, bool notes = false) {
    const auto open_sinks = [&](const ModelDescription&, const FeedFacts&, const Source& source) {
      Sinks sinks;
      sinks.push_back(std::make_unique<CallingSink>(on_result, source.first_stream));
      return sinks;
    };
    Jobs jobs(inputs_, WithBatchOfOne(*trial.model),
              {.command = "compare", .open_sinks = open_sinks, .notes = notes});
    RunLocally(trial.model, jobs, /*seed=*/0, /*threads=*/1);
    return jobs.Finish();
  }

  absl::Status MeasureAgreement() {
    // Each stream's outputs, chunk after chunk.
    std::map<StreamKey, std::deque<std::vector<Tensor>>> reference;
    const auto keep = [&](StreamKey stream, const ChunkResult& result) {
      ++chunks_;
      std::vector<Tensor>& outputs = reference[stream].emplace_back();
      for (const auto& [type, shape, bytes] : result.outputs) {
        outputs.push_back({type, {shape.begin(), shape.end()}, {bytes.begin(), bytes.end()}});
      }
    };
    absl::Status status = Pass(trials_[0], keep, /*notes=*/true);
    for (Trial& trial : std::span(trials_).subspan(1)) {
      if (!status.ok()) break;
      if (!trial.runs()) continue;
      trial.agreements.assign(trial.outputs.size(), Agreement(threshold_));
      status = Pass(trial, [&](StreamKey stream, const ChunkResult& result) {
        for (size_t i = 0; i < result.outputs.size(); ++i) {
          const TensorView expected = reference[stream][result.chunk][i].view();
          trial.Compare(i, expected, result.outputs[i]);
        }
      });
    }
    return status;
  }

  // The precisions take turns, so that a busy spell of the machine slows them alike.
  absl::Status MeasureSpeed() {
    const double end = CpuSeconds() + kTimingSeconds * static_cast<double>(trials_.size());
    do {
      for (Trial& trial : trials_) {
        if (!trial.runs()) continue;
        const double start = CpuSeconds();
        if (absl::Status status = Pass(trial, [](const auto&...) {}); !status.ok()) return status;
        trial.microseconds = std::min(trial.microseconds,
                                      1e6 * (CpuSeconds() - start) / static_cast<double>(chunks_));
      }
    } while (CpuSeconds() < end);
    return absl::OkStatus();
  }

  LocalModel model_;
  InputFiles inputs_;
  double threshold_ = 0.5;
  bool json_ = false;
  std::vector<Trial> trials_;
  int64_t chunks_ = 0;
};

}  // namespace

std::unique_ptr<Command> NewCompareCommand() { return std::make_unique<CompareCommand>(); }

}  // namespace runnel

// `runnel compare`: what narrower arithmetic does to a model's results and speed, on given data.
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <functional>
#include <iostream>

#include "cli/command.h"
#include "cli/common/cpu_time.h"
#include "cli/common/json.h"
#include "cli/common/local_model.h"
#include "cli/common/text_table.h"
#include "cli/drivers/local_run.h"
#include "cli/outputs/agreement.h"
#include "config/values.h"

namespace runnel {
namespace {

// Each precision is timed over and over for this long, and its fastest pass counts.
constexpr double kTimingSeconds = 0.25;

using OnResult = std::function<void(const ChunkResult&)>;

class CallingSink : public Sink {
 public:
  explicit CallingSink(OnResult call) : call_(std::move(call)) {}

  absl::Status Write(const ChunkResult& result) override {
    call_(result);
    return absl::OkStatus();
  }
  absl::Status Finish() override { return absl::OkStatus(); }

 private:
  const OnResult call_;
};

struct Trial {
  std::string precision;
  std::shared_ptr<const ServedModel> model;
  // Set if it would only be float32 again. It is then not run.
  std::string why_not_narrowed;
  // For each output.
  std::vector<Agreement> agreements;
  double microseconds = INFINITY;

  bool runs() const { return why_not_narrowed.empty(); }
  // An output that is overlapped and added is a signal, which decides nothing.
  bool decides(size_t output) const { return model->FindOverlapped(output) == nullptr; }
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
          {{"name", trial.model->info().outputs[i].name},
           {"signal_to_error_db", agreement.signal_to_error_db()},
           {"largest_error", agreement.largest_error()},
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
      TextRow& row = i == 0 ? rows.back() : rows.emplace_back(3);
      row.insert(
          row.end(),
          {trial.model->info().outputs[i].name,
           ratio == INFINITY ? "no error" : absl::StrFormat("%.1f dB", ratio),
           absl::StrFormat("%.2g", agreement.largest_error()),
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
    std::cerr << notes_;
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
      trials_.push_back({name, *model, WhyNotNarrowed(**model, precision)});
    }
    return absl::OkStatus();
  }

  absl::Status Pass(const Trial& trial, OnResult on_result) {
    const ModelDescription description = WithBatchOfOne(*trial.model);
    const absl::StatusOr<Recording> recording = inputs_.Open(description);
    if (!recording.ok()) return recording.status();
    std::vector<std::unique_ptr<Sink>> sinks;
    sinks.push_back(std::make_unique<CallingSink>(std::move(on_result)));
    Results results(description, recording->facts().streams, std::move(sinks));
    Progress progress("chunks in " + trial.precision, recording->facts().chunks_of_all_streams(),
                      /*prints=*/false);
    RunLocally(trial.model, *recording, /*seed=*/0, /*threads=*/1, results, progress);
    notes_ = recording->Notes();
    return results.Finish();
  }

  absl::Status MeasureAgreement() {
    // By stream; then all of its outputs, chunk after chunk.
    std::map<int64_t, std::vector<float>> reference;
    absl::Status status = Pass(trials_[0], [&](const ChunkResult& result) {
      ++chunks_;
      std::vector<float>& all = reference[result.stream];
      for (const TensorView& output : result.outputs) {
        const std::vector<float> values = Floats(output);
        all.insert(all.end(), values.begin(), values.end());
      }
    });
    for (Trial& trial : std::span(trials_).subspan(1)) {
      if (!status.ok()) break;
      if (!trial.runs()) continue;
      trial.agreements.assign(trial.model->info().outputs.size(), Agreement(threshold_));
      std::map<int64_t, std::span<const float>> rest(reference.begin(), reference.end());
      status = Pass(trial, [&](const ChunkResult& result) {
        std::span<const float>& expected = rest[result.stream];
        for (size_t i = 0; i < result.outputs.size(); ++i) {
          const size_t count = ElementCount(result.outputs[i].shape);
          trial.agreements[i].Add(expected.first(count), result.outputs[i]);
          expected = expected.subspan(count);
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
        if (absl::Status status = Pass(trial, [](const auto&) {}); !status.ok()) return status;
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
  std::string notes_;
};

}  // namespace

std::unique_ptr<Command> NewCompareCommand() { return std::make_unique<CompareCommand>(); }

}  // namespace runnel

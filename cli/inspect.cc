// `runnel inspect`: what a model takes, returns and carries, and the steps that it runs as.
#include <iostream>

#include "cli/command.h"
#include "cli/common/local_model.h"
#include "cli/report/model_report.h"
#include "formats/json.h"

namespace runnel {
namespace {

Json SpecsJson(const std::vector<TensorSpec>& specs) {
  Json list = Json::array();
  for (const TensorSpec& spec : specs) {
    Json item = {{"name", spec.name}, {"type", TypeName(spec.type)}, {"shape", spec.shape}};
    if (spec.time_axis) item["time_axis"] = *spec.time_axis;
    if (spec.batch_axis) item["batch_axis"] = *spec.batch_axis;
    if (spec.unused) item["unused"] = true;
    list.push_back(std::move(item));
  }
  return list;
}

Json StepsJson(const std::vector<StepInfo>& steps, bool timed) {
  Json list = Json::array();
  for (const StepInfo& step : steps) {
    Json item = {{"kind", step.kind},
                 {"detail", step.detail},
                 {"node", step.node},
                 {"multiply_adds", step.multiply_adds}};
    if (timed) item["microseconds"] = step.microseconds;
    list.push_back(std::move(item));
  }
  return list;
}

void AddStages(const Report& report, Json& json) {
  const ModelDescription pipeline = DescriptionOf(report.model);
  for (size_t i = 0; i < pipeline.outputs.size(); ++i) {
    const TensorInfo& output = pipeline.outputs[i];
    json["outputs"][i]["content"] = ContentName(output.content);
    if (output.period != 0) json["outputs"][i]["period"] = output.period;
  }
  json.erase("steps_for");
  json.erase("steps");
  json["delay"] = pipeline.delay;
  for (size_t i = 0; i < pipeline.stages.size(); ++i) {
    const StageInfo& stage = pipeline.stages[i];
    Json item = {{"name", stage.name}, {"kind", stage.kind}, {"detail", stage.detail}};
    if (report.timed) item["microseconds"] = report.stages[i].microseconds;
    item["steps"] = StepsJson(report.stages[i].steps, report.timed);
    json["stages"].push_back(std::move(item));
  }
}

Json AsJson(const Report& report) {
  const ServedModel& model = report.model;
  const ModelInfo& info = model.info();
  Json json = {{"name", model.name},
               {"version", model.version},
               {"fingerprint", model.fingerprint},
               {"sample_rate", model.sample_rate != 0 ? Json(model.sample_rate) : Json()},
               {"unscaled", model.unscaled},
               {"inputs", SpecsJson(info.inputs)},
               {"outputs", SpecsJson(info.outputs)},
               {"state", Json::array()},
               {"state_summary", info.state_summary},
               {"state_bytes", report.state_bytes()},
               {"instruction_set", InstructionSet()},
               {"streams", report.streams},
               {"steps_for", ExampleText(report)},
               {"steps", StepsJson(report.steps, report.timed)}};
  for (const FramedInput& framed : model.framed_inputs) {
    json["inputs"][framed.input]["frame"] = {{"window", framed.frame.window},
                                             {"hop", framed.frame.hop}};
  }
  for (const OverlappedOutput& overlapped : model.overlapped_outputs) {
    json["outputs"][overlapped.output]["overlap_add_hop"] = overlapped.hop;
  }
  for (const StateSpec& state : info.state) {
    json["state"].push_back({{"input", state.name},
                             {"output", state.output},
                             {"type", TypeName(state.type)},
                             {"shape", state.shape},
                             {"reason", state.reason}});
  }
  if (!report.explanation.empty()) json["explanation"] = report.explanation;
  if (!model.unsettled_shape.empty()) json["unsettled_shape"] = model.unsettled_shape;
  if (!report.stages.empty()) AddStages(report, json);
  return json;
}

class InspectCommand : public Command {
 public:
  std::vector<Flag> Flags() override {
    return Join({model_.Flags(),
                 {{"--json", "", "Print JSON", SetTrue(json_)},
                  {"--explain", "", "Show what was tried, and why history is or is not carried",
                   SetTrue(explain_)},
                  {"--profile", "", "Run the steps and time each", SetTrue(profile_)},
                  {"--streams", "N", "Show the steps for a batch of so many (default 1)",
                   SetPositive(streams_, kLargestBatch)}}});
  }

  absl::Status Run() override {
    const auto model = model_.Load(model_.settings());
    const std::vector<std::string> explanation =
        explain_ ? model_.Explain() : std::vector<std::string>();
    if (!model.ok()) {
      if (!explanation.empty()) {
        std::cout << (json_ ? JsonText({{"explanation", explanation}}, 2) + "\n"
                            : ExplanationText(explanation))
                  << std::flush;
      }
      return model.status();
    }
    absl::StatusOr<Report> report = ReportOn(**model, streams_, profile_);
    if (!report.ok()) return report.status();
    report->explanation = explanation;
    std::cout << (json_ ? JsonText(AsJson(*report), 2) + "\n" : ReportText(*report));
    return absl::OkStatus();
  }

 private:
  static constexpr int kLargestBatch = 10'000;

  LocalModel model_;
  bool json_ = false;
  bool explain_ = false;
  bool profile_ = false;
  int streams_ = 1;
};

}  // namespace

std::unique_ptr<Command> NewInspectCommand() { return std::make_unique<InspectCommand>(); }

}  // namespace runnel

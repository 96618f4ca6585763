// `runnel inspect`: what a model takes, returns and carries, and the steps that it runs as.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <iostream>

#include "cli/command.h"
#include "cli/common/json.h"
#include "cli/common/local_model.h"
#include "cli/common/text_table.h"

namespace runnel {
namespace {

struct Report {
  const ServedModel& model;
  int streams = 1;
  bool timed = false;
  std::vector<std::string> explanation;
  // The chunk that the steps are for.
  std::vector<Tensor> example;
  // None where only the user can say what a chunk is.
  std::vector<StepInfo> steps;

  int64_t state_bytes() const { return model.info().state_size * int64_t{sizeof(float)}; }
};

absl::StatusOr<std::vector<StepInfo>> StepsOf(const Report& report) {
  std::vector<TensorView> views;
  views.reserve(report.example.size());
  for (const Tensor& tensor : report.example) views.push_back(tensor.view());
  const auto plan = report.model.model->Prepare(views);
  if (!plan.ok()) return plan.status();
  return (*plan)->Steps(report.streams, report.timed);
}

// "input [1,576], sr = 16000"
std::string ExampleText(const Report& report) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < report.example.size(); ++i) {
    const TensorSpec& spec = report.model.info().inputs[i];
    if (spec.unused) continue;
    const Tensor& tensor = report.example[i];
    const bool may_decide = !IsFloat(tensor.type) && ElementCount(tensor.shape) == 1;
    parts.push_back(may_decide ? absl::StrCat(spec.name, " = ", Floats(tensor.view())[0])
                               : spec.name + " " + ShapeText(tensor.shape));
  }
  return absl::StrJoin(parts, ", ");
}

StepInfo Total(const std::vector<StepInfo>& steps) {
  StepInfo total = {.kind = "total"};
  for (const StepInfo& step : steps) {
    total.multiply_adds += step.multiply_adds;
    total.microseconds += step.microseconds;
  }
  return total;
}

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
               {"steps", Json::array()}};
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
  for (const StepInfo& step : report.steps) {
    Json item = {{"kind", step.kind},
                 {"detail", step.detail},
                 {"node", step.node},
                 {"multiply_adds", step.multiply_adds}};
    if (report.timed) item["microseconds"] = step.microseconds;
    json["steps"].push_back(std::move(item));
  }
  return json;
}

std::vector<TextRow> SpecRows(const std::vector<TensorSpec>& specs) {
  std::vector<TextRow> rows;
  for (const TensorSpec& spec : specs) {
    std::vector<std::string> notes;
    if (spec.time_axis) notes.push_back(absl::StrCat("time on axis ", *spec.time_axis));
    if (spec.unused) notes.emplace_back("unused");
    rows.push_back({spec.name, std::string(TypeName(spec.type)), ShapeText(spec.shape),
                    absl::StrJoin(notes, ", ")});
  }
  return rows;
}

std::string StepsText(std::vector<StepInfo> steps, bool timed) {
  std::vector<TextRow> rows = {{"kind", "detail", "multiply-adds", "node"}};
  if (timed) rows[0].insert(rows[0].begin(), {"      us", "share"});
  const StepInfo total = steps.emplace_back(Total(steps));
  for (const StepInfo& step : steps) {
    TextRow& row = rows.emplace_back(
        TextRow{step.kind, step.detail, absl::StrFormat("%13d", step.multiply_adds), step.node});
    if (!timed) continue;
    const double share = total.microseconds > 0 ? step.microseconds / total.microseconds : 0;
    row.insert(row.begin(), {absl::StrFormat("%8.3f", step.microseconds),
                             absl::StrFormat("%4.0f%%", 100 * share)});
  }
  return AlignColumns(std::move(rows));
}

std::string AudioText(const ServedModel& model) {
  if (model.sample_rate == 0) return "";
  return absl::StrCat("Audio at ", model.sample_rate, " Hz, in ",
                      model.unscaled ? "int16's range" : "[-1, 1)", "\n");
}

std::string ExplanationText(const std::vector<std::string>& lines) {
  std::string text = "What was tried\n";
  for (const std::string& line : lines) absl::StrAppend(&text, "  ", Printable(line), "\n");
  return text;
}

std::string AsText(const Report& report) {
  const ServedModel& model = report.model;
  const ModelInfo& info = model.info();
  std::vector<TextRow> inputs = SpecRows(info.inputs);
  for (const FramedInput& framed : model.framed_inputs) {
    inputs[framed.input].push_back(
        absl::StrCat("windows of ", framed.frame.window, ", hop ", framed.frame.hop));
  }
  std::vector<TextRow> outputs = SpecRows(info.outputs);
  for (const OverlappedOutput& overlapped : model.overlapped_outputs) {
    outputs[overlapped.output].push_back(
        absl::StrCat("overlapped and added, hop ", overlapped.hop));
  }
  std::vector<TextRow> state;
  for (const StateSpec& each : info.state) {
    state.push_back({each.output.empty() ? each.name : each.output + " -> " + each.name,
                     std::string(TypeName(each.type)), ShapeText(each.shape), each.reason});
  }
  std::string text = absl::StrCat(
      Printable(model.name), ", version ", model.version, ", fingerprint ", model.fingerprint, "\n",
      AudioText(model), "\nInputs\n", AlignColumns(inputs), "\nOutputs\n", AlignColumns(outputs),
      "\nState: ", report.state_bytes(), " bytes for each stream\n  ",
      Printable(info.state_summary), "\n", AlignColumns(state));
  if (!report.explanation.empty())
    absl::StrAppend(&text, "\n", ExplanationText(report.explanation));
  if (model.unsettled_shape.empty()) {
    absl::StrAppend(&text, "\nSteps for ", Printable(ExampleText(report)), ", in a batch of ",
                    report.streams, " on ", std::string(InstructionSet()), "\n",
                    StepsText(report.steps, report.timed));
  } else {
    absl::StrAppend(&text, "\nBefore it can be served, or its steps shown\n  ",
                    Printable(model.unsettled_shape), "\n");
  }
  return text;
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
    Report report = {
        .model = **model, .streams = streams_, .timed = profile_, .explanation = explanation};
    if (const std::string& unsettled = (*model)->unsettled_shape; unsettled.empty()) {
      report.example = (*model)->model->ExampleInputs();
      absl::StatusOr<std::vector<StepInfo>> steps = StepsOf(report);
      if (!steps.ok()) return steps.status();
      report.steps = *std::move(steps);
    } else if (profile_) {
      return absl::FailedPreconditionError(unsettled);
    }
    std::cout << (json_ ? JsonText(AsJson(report), 2) + "\n" : AsText(report));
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

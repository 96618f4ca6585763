#include "cli/report/model_report.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <utility>

#include "cli/report/text_table.h"
#include "formats/array.h"

namespace runnel {
namespace {

absl::StatusOr<std::vector<StepInfo>> StepsOf(const Report& report) {
  std::vector<TensorView> views;
  views.reserve(report.example.size());
  for (const Tensor& tensor : report.example) views.push_back(tensor.view());
  const auto plan = report.model.model->Prepare(views);
  if (!plan.ok()) return plan.status();
  return (*plan)->Steps(report.streams, report.timed);
}

StepInfo Total(const std::vector<StepInfo>& steps) {
  StepInfo total = {.kind = "total"};
  for (const StepInfo& step : steps) {
    total.multiply_adds += step.multiply_adds;
    total.microseconds += step.microseconds;
  }
  return total;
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

std::string Heading(const ServedModel& model) {
  return absl::StrCat(Printable(model.name), ", version ", model.version, ", fingerprint ",
                      model.fingerprint, "\n", AudioText(model));
}

std::string StagesText(const Report& report, const std::vector<StageInfo>& stages) {
  double total = 0;
  for (const StageProfile& stage : report.stages) total += stage.microseconds;
  const auto time = [&](double microseconds) {
    return absl::StrFormat("%9.1f %4.0f%%", microseconds,
                           total > 0 ? 100 * microseconds / total : 0);
  };
  std::vector<TextRow> rows;
  std::string steps;
  for (size_t i = 0; i < stages.size(); ++i) {
    TextRow& row = rows.emplace_back(TextRow{stages[i].name, stages[i].kind, stages[i].detail});
    if (!report.timed) continue;
    row.insert(row.begin(), time(report.stages[i].microseconds));
    if (report.stages[i].steps.empty()) continue;
    absl::StrAppend(&steps, "\nSteps for one run of ", Printable(stages[i].name), "\n",
                    StepsText(report.stages[i].steps, /*timed=*/true));
  }
  if (!report.timed) return "Stages\n" + AlignColumns(std::move(rows));
  rows.push_back({time(total), "total"});
  return absl::StrCat("Stages, with microseconds for a second of noise, in a batch of ",
                      report.streams, " on ", std::string(InstructionSet()), "\n",
                      AlignColumns(std::move(rows)), steps);
}

std::string PipelineText(const Report& report) {
  const ModelDescription pipeline = DescriptionOf(report.model);
  const auto duration = [&](int64_t samples) {
    const double seconds = static_cast<double>(samples) / static_cast<double>(pipeline.sample_rate);
    const std::string count = absl::StrCat(samples, " samples");
    return pipeline.sample_rate == 0 ? count : absl::StrFormat("%s (%g ms)", count, 1000 * seconds);
  };
  std::vector<TextRow> outputs;
  for (const TensorInfo& output : pipeline.outputs) {
    TextRow& row = outputs.emplace_back(TextRow{output.name, ContentName(output.content)});
    if (output.content != Content::kRows) continue;
    row.push_back(absl::StrCat(std::string(TypeName(output.type)), " ",
                               ShapeText(std::span(output.shape).subspan(1)), " for every ",
                               duration(output.period)));
  }
  return absl::StrCat(Heading(report.model), "Delay: up to ", duration(pipeline.delay),
                      "\nState: ", report.state_bytes(), " bytes for each stream\n\nInput\n",
                      AlignColumns({{pipeline.inputs[0].name}}), "\nOutputs\n",
                      AlignColumns(std::move(outputs)), "\n", StagesText(report, pipeline.stages));
}

}  // namespace

const char* ContentName(Content content) {
  if (content == Content::kAudio) return "audio";
  return content == Content::kEvents ? "events" : "rows";
}

absl::StatusOr<Report> ReportOn(const ServedModel& model, int streams, bool timed) {
  Report report = {.model = model, .streams = streams, .timed = timed};
  if (model.is_pipeline()) {
    absl::StatusOr<std::vector<StageProfile>> stages = ProfileOf(model, streams, timed);
    if (!stages.ok()) return stages.status();
    report.stages = *std::move(stages);
    return report;
  }
  if (!model.unsettled_shape.empty()) {
    if (timed) return absl::FailedPreconditionError(model.unsettled_shape);
    return report;
  }
  report.example = model.model->ExampleInputs();
  absl::StatusOr<std::vector<StepInfo>> steps = StepsOf(report);
  if (!steps.ok()) return steps.status();
  report.steps = *std::move(steps);
  return report;
}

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

std::string ExplanationText(const std::vector<std::string>& lines) {
  std::string text = "What was tried\n";
  for (const std::string& line : lines) absl::StrAppend(&text, "  ", Printable(line), "\n");
  return text;
}

std::string ReportText(const Report& report) {
  if (!report.stages.empty()) return PipelineText(report);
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
  std::string text = absl::StrCat(Heading(model), "\nInputs\n", AlignColumns(inputs), "\nOutputs\n",
                                  AlignColumns(outputs), "\nState: ", report.state_bytes(),
                                  " bytes for each stream\n  ", Printable(info.state_summary), "\n",
                                  AlignColumns(state));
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

}  // namespace runnel

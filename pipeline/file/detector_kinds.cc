// The kinds of stage that make events of scores.
#include <algorithm>

#include "engine/error.h"
#include "pipeline/file/stage_entry.h"
#include "pipeline/inputs.h"
#include "pipeline/stages/detectors.h"

namespace runnel {
namespace {

constexpr double kLargestScore = 1e30;

}  // namespace

// The defaults are silero-vad's.
Wire ReadSegments(StageEntry& entry) {
  Assembler& assembler = entry.assembler();
  const Wire in = entry.Input();
  if (entry.spec(in).width() != 1) {
    Refuse(Quoted(entry.spec(in).name), " is ", ShapeText(entry.spec(in).shape),
           "; expected one score");
  }
  auto stage = std::make_shared<SegmentStage>();
  stage->in = in.id;
  stage->sample_rate = static_cast<double>(entry.assembly.sample_rate);
  stage->period = in.clock->period;
  stage->on = entry.keys.Number("threshold", 0.5, -kLargestScore, kLargestScore);
  stage->off = entry.keys.Number("release", std::min(std::max(stage->on - 0.15, 0.01), stage->on),
                                 -kLargestScore, stage->on);
  stage->least_length = entry.Samples("min_length", 0.25);
  stage->least_silence = entry.Samples("min_silence", 0.1);
  stage->most_length = entry.Samples("max_length", kLongestSeconds);
  stage->pad = entry.Samples("pad", 0.03);
  if (stage->most_length <= stage->least_length) Refuse("'max_length' must exceed 'min_length'");
  stage->block =
      assembler.NewState("segment", DataType::kFloat64, AsState(SegmentStage::Numbers()));

  Wire segments = assembler.NewEvents();
  const Wire started = assembler.NewEvents();
  const Wire dropped = assembler.NewEvents();
  const Wire open = assembler.NewRows(in.clock, {});
  entry.Name("_started", started);
  entry.Name("_dropped", dropped);
  entry.Name("_open", open);
  entry.assembly.gates.emplace(assembler.name(), open);
  stage->segments = segments.id;
  stage->started = started.id;
  stage->dropped = dropped.id;
  stage->open = open.id;
  assembler.Add(stage);
  return segments;
}

Wire ReadThreshold(StageEntry& entry) {
  Assembler& assembler = entry.assembler();
  std::vector<Wire> inputs;
  if (!entry.from) inputs.push_back(entry.before);
  for (const Field& name : entry.from ? entry.from->Items() : std::vector<Field>()) {
    inputs.push_back(entry.assembly.Find(name));
  }
  if (inputs.empty()) Refuse("'from' names nothing");
  auto stage = std::make_shared<ThresholdStage>();
  for (const Wire& wire : assembler.Align(inputs)) {
    assembler.NeedFloats(wire);
    const SignalSpec signal = entry.spec(wire);
    if (std::ranges::count(stage->inputs, signal.name, &ThresholdStage::Scores::name) > 0) {
      Refuse("'from' names ", Quoted(signal.name), " twice");
    }
    absl::StrAppend(&entry.assembly.identity, " from ", signal.name);
    const size_t block =
        assembler.NewState(signal.name, DataType::kFloat64, AsState(ThresholdStage::Numbers()));
    stage->inputs.push_back(
        {.signal = wire.id, .name = signal.name, .width = signal.width(), .block = block});
    stage->period = signal.period;
  }
  stage->sample_rate = static_cast<double>(entry.assembly.sample_rate);
  stage->level = entry.keys.Number("level", 0.5, -kLargestScore, kLargestScore);
  stage->hold_off = entry.Samples("hold_off", 1);
  stage->warm_up = entry.Samples("warm_up", 0);
  if (entry.keys.Find("background"))
    stage->background = entry.keys.Count("background", 0, 0, INT32_MAX);
  Wire events = assembler.NewEvents();
  stage->events = events.id;
  assembler.Add(stage);
  return events;
}

}  // namespace runnel

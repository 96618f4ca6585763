#include "pipeline/file/assembler.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "engine/datum.h"
#include "engine/error.h"
#include "pipeline/byte_count.h"
#include "pipeline/framing.h"
#include "pipeline/inputs.h"
#include "pipeline/stages/model_stage.h"
#include "pipeline/stages/rows.h"

namespace runnel {
namespace {

// Nearly three minutes at 96 kHz.
constexpr int64_t kLongestDelay = int64_t{1} << 24;
constexpr int64_t kMostItemElements = int64_t{1} << 24;

// Gives the sizes in `item` to the axes of `spec` that remain, from the last back, and 1 to the
// other free ones: [any,80,any] takes [80] as [1,80,1], and [any,any] takes it as [1,80].
bool Fit(const TensorSpec& spec, std::span<const int64_t> item, size_t axes, Shape& fitted) {
  if (axes == 0) return item.empty();
  const size_t axis = axes - 1;
  const int64_t size = spec.shape[axis];
  if (!item.empty() && (size == item.back() || size == kAnySize)) {
    fitted[axis] = item.back();
    if (Fit(spec, item.first(item.size() - 1), axis, fitted)) return true;
  }
  fitted[axis] = 1;
  return (size == 1 || size == kAnySize) && Fit(spec, item, axis, fitted);
}

}  // namespace

Shape Squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Assembler::Assembler(const std::string& input, int64_t channels) {
  const SignalClock* clock = NewClock({.ready_at = [](int64_t sample) { return sample; }});
  graph_.signals.push_back({.name = input,
                            .content = channels == 1 ? Content::kAudio : Content::kRows,
                            .shape = Squeezed({channels})});
  input_ = {.id = 0, .clock = clock};
}

const SignalClock* Assembler::NewClock(SignalClock clock) {
  if (std::max(clock.delay, clock.period) > kLongestDelay) {
    Refuse("an item would wait for more than ", kLongestDelay, " samples");
  }
  graph_.delay = std::max(graph_.delay, clock.delay);
  return &clocks_.emplace_back(std::move(clock));
}

void Assembler::Describe(const std::string& name, const std::string& kind) {
  graph_.described.push_back({.name = name, .kind = kind});
  graph_.plans.emplace_back();
}

void Assembler::Add(std::shared_ptr<const Stage> stage) {
  graph_.nodes.push_back({std::move(stage), graph_.described.size() - 1});
}

Wire Assembler::NewRows(const SignalClock* clock, Shape shape, DataType type) {
  if (const int64_t size = ElementCount(shape); size < 1 || size > kMostItemElements) {
    Refuse("it would give ", ShapeText(shape), "; expected 1 to ", kMostItemElements, " elements");
  }
  const bool is_audio =
      clock->period == 1 && ElementCount(shape) == 1 && type == DataType::kFloat32;
  graph_.signals.push_back({.name = name(),
                            .content = is_audio ? Content::kAudio : Content::kRows,
                            .type = type,
                            .shape = is_audio ? Shape() : std::move(shape),
                            .period = clock->period});
  return {.id = graph_.signals.size() - 1, .clock = clock};
}

Wire Assembler::NewEvents() {
  graph_.signals.push_back({.name = name(), .content = Content::kEvents, .type = DataType::kUint8});
  return {.id = graph_.signals.size() - 1};
}

size_t Assembler::NewState(const std::string& part, DataType type, StreamState initial) {
  ModelInfo& info = graph_.info;
  info.state.push_back({.name = absl::StrCat(name(), "/", part),
                        .type = type,
                        .shape = {std::ssize(initial) / WordsPerElement(type)},
                        .offset = info.state_size,
                        .reason = absl::StrCat("a stage of ", graph_.described.back().kind)});
  graph_.blocks.push_back({.offset = info.state_size, .initial = std::move(initial)});
  info.state_size += std::ssize(graph_.blocks.back().initial);
  return graph_.blocks.size() - 1;
}

size_t Assembler::NewState(const std::shared_ptr<const Model>& model) {
  ModelInfo& info = graph_.info;
  const std::string prefix = name() + "/";
  for (StateSpec state : model->info().state) {
    state.name.insert(0, prefix);
    state.offset += info.state_size;
    info.state.push_back(std::move(state));
  }
  graph_.blocks.push_back(
      {.offset = info.state_size, .initial = model->NewState(), .model = model, .prefix = prefix});
  info.state_size += model->info().state_size;
  info.draws_random |= model->info().draws_random;
  return graph_.blocks.size() - 1;
}

void Assembler::NeedFloats(const Wire& wire) const {
  const SignalSpec& signal = spec(wire);
  if (signal.type == DataType::kFloat32) return;
  Refuse(Quoted(signal.name), " is ",
         signal.content == Content::kEvents ? "events" : std::string(TypeName(signal.type)),
         "; expected float32");
}

Wire Assembler::Window(const Wire& in, const Windowing& windowing) {
  NeedFloats(in);
  auto stage = std::make_shared<WindowStage>();
  const int64_t reach = windowing.window - windowing.lead - 1;
  std::vector<SignalClock::Cut> cuts = in.clock->cuts;
  if (cuts.empty() || windowing.hop > 1) cuts = {{stage.get(), in.clock->period}};
  const SignalClock* clock =
      NewClock({.period = in.clock->period * windowing.hop,
                .delay = in.clock->delay + reach * in.clock->period,
                .ready_at = [ready_at = in.clock->ready_at, reach, hop = windowing.hop](
                                int64_t item) { return ready_at(item * hop + reach); },
                .cuts = std::move(cuts)});
  Shape shape = Squeezed(spec(in).shape);
  shape.insert(shape.begin(), windowing.window);
  Wire out = NewRows(clock, std::move(shape));
  stage->in = in.id;
  stage->out = out.id;
  out.windowing = windowing;
  stage->buffer = graph_.buffers.size();
  stage->width = spec(in).width();
  stage->windowing = windowing;
  graph_.buffers.push_back(
      windowing.Buffer(absl::StrCat(name(), "/", spec(in).name), stage->width));
  Add(stage);
  return out;
}

Wire Assembler::Overlap(const Wire& in, int64_t delay) {
  NeedFloats(in);
  const SignalSpec blocks = spec(in);
  if (in.clock->cuts.empty() || Squeezed(blocks.shape).size() > 1 ||
      blocks.width() < blocks.period) {
    Refuse(Quoted(blocks.name), " is ", ShapeText(blocks.shape), " for every ", blocks.period,
           " samples; expected a block of at least so many for each window");
  }
  auto stage = std::make_shared<OverlapStage>();
  const auto [window, unit] = in.clock->cuts.front();
  stage->name = name();
  stage->in = in.id;
  stage->overlap = graph_.overlaps.size();
  stage->block = blocks.width();
  stage->hop = blocks.period;
  // A block ends where its window does, so that a model may return only the newest samples.
  const int64_t newest = (window->windowing.window - window->windowing.lead) * unit;
  stage->delay = std::max<int64_t>(stage->block - newest, 0) + delay;
  for (const SignalClock::Cut& cut : in.clock->cuts) {
    int64_t& tail = cut.stage->windowing.tail;
    tail = std::max(tail, (stage->delay + cut.unit - 1) / cut.unit);
  }
  const SignalClock* clock =
      NewClock({.delay = in.clock->delay + stage->delay,
                .ready_at = [ready_at = in.clock->ready_at, late = stage->delay, hop = stage->hop](
                                int64_t sample) { return ready_at((sample + late) / hop); }});
  Wire out = NewRows(clock, {});
  stage->out = out.id;
  graph_.overlaps.push_back(stage->Buffer());
  Add(stage);
  return out;
}

Wire Assembler::Split(const Wire& in) {
  NeedFloats(in);
  Shape shape = Squeezed(spec(in).shape);
  const int64_t parts = shape.empty() ? 1 : shape.front();
  if (in.clock->period % parts != 0) {
    Refuse(Quoted(spec(in).name), " has ", parts, " rows for every ", in.clock->period,
           " samples; expected a whole number of samples for each row");
  }
  if (!shape.empty()) shape.erase(shape.begin());
  const SignalClock* clock =
      NewClock({.period = in.clock->period / parts,
                .delay = in.clock->delay,
                .ready_at = [ready_at = in.clock->ready_at, parts](int64_t row) {
                  return ready_at(row / parts);
                }});
  if (clock->period == 1 && ElementCount(shape) == 1) {
    Refuse("its rows would be samples; make audio with overlap_add");
  }
  Wire out = NewRows(clock, std::move(shape));
  auto stage = std::make_shared<SplitStage>();
  stage->in = in.id;
  stage->out = out.id;
  stage->parts = parts;
  stage->part_bytes = spec(out).item_bytes();
  Add(stage);
  return out;
}

Wire Assembler::Scale(const Wire& in, std::vector<float> factors, std::vector<float> offsets) {
  Wire out = in;
  out.id = NewRows(in.clock, spec(in).shape).id;
  auto stage = std::make_shared<ScaleStage>();
  stage->in = in.id;
  stage->out = out.id;
  stage->factors = std::move(factors);
  stage->offsets = std::move(offsets);
  Add(stage);
  return out;
}

std::vector<Wire> Assembler::Align(std::vector<Wire> wires) {
  const Wire first = wires.front();
  for (const Wire& wire : wires) {
    if (wire.clock == nullptr) NeedFloats(wire);
    if (wire.clock->period == first.clock->period) continue;
    Refuse(Quoted(spec(first).name), " has an item for every ", first.clock->period,
           " samples, and ", Quoted(spec(wire).name), " for every ", wire.clock->period,
           "; expected the same. Cut windows of the faster one");
  }
  if (std::ranges::count(wires, first.clock, &Wire::clock) == std::ssize(wires)) return wires;
  SignalClock joint = *first.clock;
  for (const Wire& wire : wires) {
    joint.delay = std::max(joint.delay, wire.clock->delay);
    joint.ready_at = [a = joint.ready_at, b = wire.clock->ready_at](int64_t item) {
      return std::max(a(item), b(item));
    };
    for (const SignalClock::Cut& cut : wire.clock->cuts) {
      if (std::ranges::count(joint.cuts, cut.stage, &SignalClock::Cut::stage) > 0) continue;
      joint.cuts.push_back(cut);
    }
  }
  const SignalClock* clock = NewClock(std::move(joint));
  auto stage = std::make_shared<AlignStage>();
  for (Wire& wire : wires) {
    NeedFloats(wire);
    const SignalSpec signal = spec(wire);
    const SignalId out = NewRows(clock, signal.shape).id;
    graph_.signals[out].name = signal.name;
    stage->lanes.push_back(
        {.in = wire.id, .out = out, .buffer = graph_.buffers.size(), .width = signal.width()});
    graph_.buffers.push_back({.name = absl::StrCat(name(), "/waiting ", stage->lanes.size()),
                              .most = (clock->delay / clock->period + 1) * signal.width(),
                              .layout = {clock->period, clock->delay, signal.width()}});
    wire.id = out;
    wire.clock = clock;
  }
  Add(stage);
  return wires;
}

Wire Assembler::Gate(const Wire& control, const Wire& pace, int64_t hold) {
  NeedFloats(control);
  if (spec(control).width() != 1) {
    Refuse("the gate ", Quoted(spec(control).name), " is ", ShapeText(spec(control).shape),
           "; expected segments, or one score");
  }
  auto stage = std::make_shared<GateStage>();
  Wire out = NewRows(pace.clock, {});
  stage->control = control.id;
  stage->pace = pace.id;
  stage->out = out.id;
  stage->control_ready = control.clock->ready_at;
  stage->pace_ready = pace.clock->ready_at;
  stage->reach = hold + std::max(pace.clock->period, control.clock->period);
  stage->block = NewState("gate", DataType::kFloat64, AsState(GateStage::Numbers()));
  Add(stage);
  return out;
}

std::shared_ptr<const ChunkPlan> Assembler::Compile(const Model& model,
                                                    const std::vector<Shape>& shapes) {
  const ModelInfo& info = model.info();
  std::vector<Tensor> inputs = model.ExampleInputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& input = info.inputs[i];
    if (input.unused) continue;
    Shape& fitted = inputs[i].shape = input.shape;
    if (!Fit(input, Squeezed(shapes[i]), fitted.size(), fitted)) {
      Refuse("input ", Quoted(input.name), " takes ", ShapeText(input.shape), ", and would get ",
             ShapeText(shapes[i]), "; they may differ only by axes of size 1");
    }
    inputs[i].bytes.assign(ByteCount(input.type, fitted), std::byte{0});
  }
  auto plan = PlanFor(model, inputs);
  if (!plan.ok()) Refuse(plan.status().message());
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    if (!(*plan)->LengthAxis(i)) continue;
    Refuse("the run decides the length of output ", Quoted(info.outputs[i].name),
           "; name only the others under 'output'");
  }
  // A whole number may decide a shape or a branch, and then the plan holds for that value alone.
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (IsFloat(inputs[i].type) || inputs[i].bytes.empty()) continue;
    inputs[i].bytes.front() ^= std::byte{1};
    std::vector<TensorView> views(inputs.size());
    std::ranges::transform(inputs, views.begin(), &Tensor::view);
    if ((*plan)->Fits(views)) continue;
    Refuse("input ", Quoted(info.inputs[i].name), " decides a shape; pin it under 'set'");
  }
  return graph_.plans.back().emplace_back(*std::move(plan));
}

std::vector<Wire> Assembler::Run(const std::shared_ptr<const Model>& model,
                                 const std::vector<Wire>& inputs, const std::optional<Wire>& gate) {
  const ModelInfo& info = model->info();
  auto stage = std::make_shared<ModelStage>();
  std::vector<Shape> shapes;
  auto wire = inputs.begin();
  for (const TensorSpec& input : info.inputs) {
    ModelStage::Input& bound = stage->inputs.emplace_back();
    shapes.emplace_back();
    if (input.unused) continue;
    const SignalSpec& signal = spec(*wire);
    if (signal.type != input.type && (signal.type != DataType::kFloat32 || !IsFloat(input.type))) {
      Refuse("input ", Quoted(input.name), " takes ", std::string(TypeName(input.type)), ", and ",
             Quoted(signal.name), " is ", std::string(TypeName(signal.type)));
    }
    bound = {.signal = wire++->id,
             .converted = signal.type == input.type ? 0 : signal.width(),
             .type = input.type};
    shapes.back() = signal.shape;
  }
  stage->plan = Compile(*model, shapes);
  stage->pace = inputs.front().id;
  if (gate) stage->gate = gate->id;
  if (info.state_size > 0) stage->block = NewState(model);
  std::vector<Wire> outputs;
  for (size_t i = 0; i < info.outputs.size(); ++i) {
    const DataType type = info.outputs[i].type;
    Wire& out = outputs.emplace_back(inputs.front());
    out.id = NewRows(out.clock, stage->plan->output_shapes()[i], type).id;
    out.windowing.reset();
    out.model = model;
    stage->outputs.push_back({.signal = out.id, .type = type});
  }
  Add(stage);
  return outputs;
}

}  // namespace runnel

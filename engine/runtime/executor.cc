#include "engine/runtime/executor.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "engine/kernels/denormals.h"
#include "engine/kernels/exact.h"
#include "engine/kernels/recurrence.h"
#include "engine/kernels/scatter.h"
#include "engine/kernels/transfer.h"
#include "engine/plan/describe.h"
#include "engine/plan/plan.h"

namespace runnel {

// Takes streams that fit one batch through a layout.
class Executor::BatchRun {
 public:
  BatchRun(Executor& executor, const Plan& plan, const Layout& layout,
           std::span<StreamData> streams, bool backwards)
      : inner_(executor.inner_), plan_(plan), layout_(layout), streams_(streams) {
    Buffer& arena = executor.arena_;
    const int arenas = layout.interleaved ? 1 : static_cast<int>(streams.size());
    if (std::ssize(arena) < layout.arena_floats * arenas) {
      arena = Buffer(layout.arena_floats * arenas);
    }
    batch_ = {.arena = arena.data(),
              .stride = layout.arena_floats,
              .arenas = arenas,
              .interleaved = layout.interleaved,
              .backwards = backwards,
              .weights_are_far = plan.weights_are_far,
              .streams = static_cast<int>(streams.size()),
              .states = states_.data()};
    for (size_t i = 0; i < streams.size(); ++i) states_[i] = streams[i].state;
  }

  // Calls `done` after the loads, after each step, and after the stores.
  template <class Done>
  void Run(Done done) {
    Clear();
    for (const Transfer& run : layout_.loads) Load(run);
    done();
    for (const Step& step : layout_.steps) {
      TakeAny(step);
      done();
    }
    MakeChecks();
    CheckNewState();
    ChangeStateInPlace();
    for (const Transfer& run : layout_.stores) Store(run);
    done();
  }

  // For chunks of one stream. Returns false, with its state undefined, if any has a fault.
  bool RunSeries() {
    const SerialSteps& serial = layout_.serial;
    Clear();
    LoadAll(/*state=*/false);
    for (size_t i = 0; i < serial.first; ++i) TakeAny(layout_.steps[i]);
    if (serial.cell) SumInputs(std::get<RecurrenceStep>(layout_.steps[*serial.cell]), batch_);
    for (int i = 0; i < batch_.streams; ++i) {
      if (!BatchRun(*this, i).AdvanceState()) return false;
    }
    for (size_t i = serial.end; i < layout_.steps.size(); ++i) TakeAny(layout_.steps[i]);
    MakeChecks();
    StoreAll(/*state=*/false);
    return IsSound();
  }

 private:
  // One chunk of a series.
  BatchRun(const BatchRun& series, int chunk)
      : inner_(series.inner_),
        plan_(series.plan_),
        layout_(series.layout_),
        streams_(series.streams_.subspan(chunk, 1)),
        batch_{.arena = series.batch_[chunk],
               .stride = series.batch_.stride,
               .arenas = 1,
               .backwards = chunk % 2 == 1,
               .streams = 1,
               .states = &series.states_[chunk]} {}

  bool AdvanceState() {
    const SerialSteps& serial = layout_.serial;
    LoadAll(/*state=*/true);
    for (size_t i = serial.first; i < serial.end; ++i) {
      if (i == serial.cell) {
        RunFromInputSums(std::get<RecurrenceStep>(layout_.steps[i]), batch_);
      } else {
        TakeAny(layout_.steps[i]);
      }
    }
    CheckNewState();
    ChangeStateInPlace();
    StoreAll(/*state=*/true);
    return IsSound();
  }

  void Clear() {
    for (StreamData& stream : streams_) stream.fault = {};
    for (int i = 0; i < batch_.arenas; ++i) std::fill_n(batch_[i], kMaxLanes, 0.0F);
  }

  bool IsSound() const {
    return std::ranges::all_of(
        streams_, [](const StreamData& stream) { return stream.fault.kind == Fault::Kind::kNone; });
  }

  void LoadAll(bool state) {
    for (const Transfer& run : layout_.loads) {
      if (run.is_state == state) Load(run);
    }
  }

  void StoreAll(bool state) {
    for (const Transfer& run : layout_.stores) {
      if (run.is_state == state) Store(run);
    }
  }

  void TakeAny(const Step& step) {
    std::visit([&](const auto& kind) { Take(kind); }, step);
  }

  static Stretch StretchOf(const Transfer& run) {
    return {run.in_arena, run.count, run.rows, run.offset_step, run.arena_step};
  }

  template <class Kernel>
  void Take(const Kernel& step) {
    RunStep(step, batch_);
  }

  // Each trip is one run of the body over the streams that go on.
  void Take(const WhileStep& step) {
    std::array<StreamData, Layout::kMostStreams> frames;
    std::array<int, Layout::kMostStreams> owners;
    while (true) {
      size_t live = 0;
      for (int i = 0; i < batch_.streams; ++i) {
        float* frame = batch_[i] + step.frame;
        if (*frame == 0 || streams_[i].fault.kind != Fault::Kind::kNone) continue;
        owners[live] = i;
        frames[live++] = {.state = frame};
      }
      if (live == 0) return;
      if (!inner_) inner_ = std::make_unique<Executor>();
      inner_->Run(*step.body, {frames.data(), live});
      for (size_t i = 0; i < live; ++i) Fail(owners[i], frames[i].fault);
    }
  }

  void Load(const Transfer& run) {
    std::array<const float*, Layout::kMostStreams> sources;
    for (size_t i = 0; i < streams_.size(); ++i) {
      const StreamData& stream = streams_[i];
      sources[i] =
          (run.is_state ? stream.state : static_cast<const float*>(stream.inputs[run.index])) +
          run.offset;
    }
    LoadStreams({sources.data(), streams_.size()}, StretchOf(run), batch_);
    if (!run.is_state && !run.may_be_missing) RequireFinite(run, Fault::Kind::kInput);
  }

  void Store(const Transfer& run) {
    std::array<float*, Layout::kMostStreams> targets;
    for (size_t i = 0; i < streams_.size(); ++i) {
      const StreamData& stream = streams_[i];
      float* whole = run.is_state ? stream.state : static_cast<float*>(stream.outputs[run.index]);
      targets[i] = stream.fault.kind == Fault::Kind::kNone ? whole + run.offset : nullptr;
    }
    StoreStreams({targets.data(), streams_.size()}, StretchOf(run), batch_);
  }

  // What a patch writes may hang on what is there, so only making it tells whether it is sound.
  void TryPatches() {
    for (int i = 0; i < batch_.streams; ++i) {
      for (const StatePatch& patch : layout_.patches) ApplyPatch(patch, batch_, i);
      for (const StatePatch& patch : layout_.patches) {
        if (!patch.may_be_missing && !IsSoundPatch(patch, batch_, i))
          Fail(i, {Fault::Kind::kState, patch.index});
      }
      for (auto patch = layout_.patches.rbegin(); patch != layout_.patches.rend(); ++patch) {
        UndoPatch(*patch, batch_, i);
      }
    }
  }

  void ChangeStateInPlace() {
    if (plan_.shifts.empty() && layout_.patches.empty()) return;
    for (int i = 0; i < batch_.streams; ++i) {
      const StreamData& stream = streams_[i];
      if (stream.fault.kind != Fault::Kind::kNone) continue;
      for (const auto [from, to, count] : plan_.shifts) {
        std::memmove(stream.state + to, stream.state + from, count * sizeof(float));
      }
      for (const StatePatch& patch : layout_.patches) ApplyPatch(patch, batch_, i);
    }
  }

  // The first fault is the cause of any later one.
  void Fail(size_t stream, Fault fault) {
    if (streams_[stream].fault.kind == Fault::Kind::kNone) streams_[stream].fault = fault;
  }

  void RequireFinite(const Transfer& run, Fault::Kind kind) {
    if (!IsFloat(run.held)) return;
    const Stretch stretch = StretchOf(run);
    const uint64_t found =
        IsExact(run.held) ? NonFiniteDoubles(stretch, batch_) : NonFiniteStreams(stretch, batch_);
    for (size_t i = 0; found != 0 && i < streams_.size(); ++i) {
      if ((found >> i & 1) != 0) Fail(i, {kind, run.index});
    }
  }

  void MakeChecks() {
    for (int check = 0; check < std::ssize(layout_.checks); ++check) {
      for (size_t i = 0; i < streams_.size(); ++i) {
        const float ok = batch_.Home(static_cast<int>(i))[layout_.checks[check]];
        if (ok == 0) Fail(i, {Fault::Kind::kCheck, check, &plan_.check_messages[check]});
      }
    }
  }

  void CheckNewState() {
    for (const Transfer& run : layout_.stores) {
      if (run.is_state && !run.may_be_missing) RequireFinite(run, Fault::Kind::kState);
    }
    if (!layout_.patches.empty()) TryPatches();
  }

  std::unique_ptr<Executor>& inner_;
  const Plan& plan_;
  const Layout& layout_;
  std::span<StreamData> streams_;
  std::array<float*, Layout::kMostStreams> states_;
  ArenaBatch batch_;
};

namespace {

const Layout& LayoutFor(const Plan& plan, size_t streams) {
  return plan.interleaved && static_cast<int>(streams) >= plan.interleaved_from ? *plan.interleaved
                                                                                : plan.separate;
}

// Separate batches are evened out, since each pays for reading the weights.
size_t BatchSize(const Layout& layout, size_t streams) {
  const size_t most = layout.streams;
  if (layout.interleaved || streams <= most) return std::min(streams, most);
  const size_t batches = (streams + most - 1) / most;
  return (streams + batches - 1) / batches;
}

}  // namespace

void Executor::Run(const Plan& plan, std::span<StreamData> streams) {
  const FlushDenormals flush;
  while (!streams.empty()) {
    const Layout& layout = LayoutFor(plan, streams.size());
    const size_t count = BatchSize(layout, streams.size());
    backwards_ = !backwards_;
    BatchRun(*this, plan, layout, streams.first(count), backwards_).Run([] {});
    streams = streams.subspan(count);
  }
}

void Executor::RunSeries(const Plan& plan, std::span<StreamData> chunks, size_t state_size) {
  const FlushDenormals flush;
  while (!chunks.empty()) {
    const std::span<StreamData> some = chunks.first(BatchSize(plan.separate, chunks.size()));
    chunks = chunks.subspan(some.size());
    // State that is changed where it lies may be far larger than all that the chunks touch.
    if (some.size() > 1 && state_size <= some.size() * plan.separate.arena_floats) {
      saved_state_.assign(some[0].state, some[0].state + state_size);
      backwards_ = !backwards_;
      if (BatchRun(*this, plan, plan.separate, some, backwards_).RunSeries()) continue;
      std::ranges::copy(saved_state_, some[0].state);
    }
    for (StreamData& chunk : some) Run(plan, {&chunk, 1});
  }
}

std::vector<StepInfo> Executor::Profile(const Plan& plan, std::span<StreamData> streams) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kFewestRuns = 5;
  constexpr size_t kMostRuns = 1000;
  const FlushDenormals flush;
  const Layout& layout = LayoutFor(plan, streams.size());
  streams = streams.first(BatchSize(layout, streams.size()));
  std::vector<StepInfo> steps = DescribeSteps(plan, static_cast<int>(streams.size()));
  // One more for the cost of reading the clock.
  std::vector<std::vector<double>> samples(steps.size() + 1);
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(200);
  for (size_t run = 0; run < kMostRuns && (run < kFewestRuns || Clock::now() < end); ++run) {
    size_t next = 0;
    Clock::time_point start = Clock::now();
    const auto lap = [&] {
      const std::chrono::duration<double, std::micro> taken = Clock::now() - start;
      samples[next++].push_back(taken.count());
      start = Clock::now();
    };
    BatchRun(*this, plan, layout, streams, run % 2 == 1).Run(lap);
    lap();
  }
  const auto median = [](std::vector<double>& times) {
    std::ranges::sort(times);
    return times[times.size() / 2];
  };
  const double clock = median(samples.back());
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i].microseconds =
        std::max(median(samples[i]) - clock, 0.0) / static_cast<double>(streams.size());
  }
  return steps;
}

std::vector<StepInfo> DescribeSteps(const Plan& plan, int streams) {
  const Layout& layout = LayoutFor(plan, streams);
  const auto floats = [](const std::vector<Transfer>& runs) {
    int64_t count = 0;
    for (const Transfer& run : runs) count += int64_t{run.rows} * run.count;
    return std::to_string(count) + " floats";
  };
  std::vector<StepInfo> steps = {
      {"load",
       floats(layout.loads) + (layout.interleaved ? ", streams in lanes" : ", features in lanes")}};
  for (size_t i = 0; i < layout.steps.size(); ++i) {
    steps.push_back(Describe(layout.steps[i], layout.interleaved ? plan.lanes : 1));
    steps.back().node = layout.nodes[i];
  }
  steps.push_back({"store", floats(layout.stores)});
  for (const StatePatch& patch : layout.patches) {
    steps.back().detail +=
        absl::StrCat(", ", patch.updates.count, " rows of ", patch.updates.width);
  }
  return steps;
}

}  // namespace runnel

// A recurrent layer: the input product for many steps at once, then each step's own product and
// gates, while those sums are still in cache.
#include "engine/kernels/recurrence.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/kernels/gates.h"
#include "engine/kernels/product.h"

namespace runnel {
namespace {

class LayerRun {
 public:
  // Takes `ahead` steps at a time through the input product.
  LayerRun(const RecurrenceStep& layer, const ArenaBatch& batch, int ahead)
      : layer_(layer),
        batch_(batch),
        tiles_(Tiles(batch.interleaved)),
        gates_(GatesFor(layer)),
        rows_{.h_in = layer.first_h, .c_in = layer.first_c},
        ahead_(ahead),
        steps_(LongestRow()) {}

  bool is_done() const { return done_ == steps_; }

  void Run() {
    while (!is_done()) {
      if (gates_.run_small != nullptr && batch_.arenas == 1) {
        const SmallRun run = NextSmallRun();
        gates_.run_small({&run, 1}, batch_.arena);
        continue;
      }
      const auto [first, count] = NextInputSums();
      TakeSteps(first, count);
    }
    for (int time = steps_; time < layer_.steps; ++time) {
      Repeat(layer_.reverse ? layer_.first_h : rows_.h_in, time);
    }
  }

  // Their input sums must have been made.
  void TakeSteps(int first, int count) {
    for (int i = 0; i < count; ++i) {
      const int time = layer_.reverse ? first + count - 1 - i : first + i;
      Enter(time, first);
      Advance();
      Leave(time);
    }
  }

  // Counts as done, so the caller must run it before asking for the next.
  SmallRun NextSmallRun() {
    const auto [first, count] = NextInputSums();
    const int last = first + count - 1;
    Enter(layer_.reverse ? last : first, first);
    const SmallRun run = {&layer_, rows_, count};
    Leave(layer_.reverse ? first : last);
    return run;
  }

  // Returns the earliest step that it has made sums for, and their number.
  std::pair<int, int> NextInputSums() {
    const int count = std::min(ahead_, steps_ - done_);
    const int first = layer_.reverse ? steps_ - done_ - count : done_;
    Multiply(tiles_, layer_.input,
             {.count = count * layer_.batch,
              .starts = &layer_.x_starts[first * layer_.batch],
              .out = layer_.input_sums},
             batch_);
    done_ += count;
    return {first, count};
  }

 private:
  Rows From(Rows rows, int step) const { return {rows[step * layer_.batch], rows.stride}; }

  // The steps that any row of the batch runs, and at least one.
  int LongestRow() const {
    if (layer_.lengths.first == 0) return layer_.steps;
    float longest = 1;
    for (int stream = 0; stream < batch_.arenas; ++stream) {
      for (int row = 0; row < layer_.batch; ++row) {
        const float* lengths = batch_[stream] + layer_.lengths[row];
        for (int lane = 0; lane < (batch_.interleaved ? tiles_.lanes : 1); ++lane) {
          longest = std::max(longest, lengths[lane]);
        }
      }
    }
    return static_cast<int>(std::min(longest, static_cast<float>(layer_.steps)));
  }

  void Repeat(Rows h, int time) const {
    for (int stream = 0; stream < batch_.arenas; ++stream) {
      for (int row = 0; row < layer_.batch; ++row) {
        std::copy_n(batch_[stream] + h[row], layer_.span,
                    batch_[stream] + From(layer_.y, time)[row]);
      }
    }
  }

  // The input sums start with those of step `first`.
  void Enter(int time, int first) {
    rows_.time = static_cast<float>(time);
    rows_.input_sums = From(layer_.input_sums, time - first);
    rows_.h_out = From(layer_.y, time);
  }

  void Leave(int time) {
    rows_.h_in = From(layer_.y, time);
    rows_.c_in = layer_.c;
    batch_.backwards = !batch_.backwards;
  }

  void Advance() {
    Rows h = rows_.h_in;
    if (layer_.cell.quantize_hidden) {
      gates_.quantize(layer_, rows_, batch_);
      h = layer_.scratch_h;
    }
    const Rows sums = layer_.recurrent_sums;
    Multiply(tiles_, layer_.recurrent, {.count = layer_.batch, .in = h, .out = sums}, batch_);
    if (layer_.candidate.weights.depth > 0) {
      gates_.reset(layer_, rows_, batch_);
      const Rows last_gate = {sums.first + 2 * layer_.span, sums.stride};
      Multiply(tiles_, layer_.candidate,
               {.count = layer_.batch, .in = layer_.scratch_h, .out = last_gate}, batch_);
    }
    gates_.update(layer_, rows_, batch_);
  }

  const RecurrenceStep& layer_;
  ArenaBatch batch_;
  const TileSet& tiles_;
  GateKernels gates_;
  StepRows rows_;
  int ahead_;
  int steps_;
  int done_ = 0;
};

}  // namespace

bool RecurrenceStep::SharesWeights() const {
  const auto is_shared = [](const Layer* layer) {
    return layer->weights.depth == 0 ||
           (layer->weights.is_packed() &&
            (layer->finishes.empty() || layer->finishes[0].columns.constants != nullptr));
  };
  return std::ranges::all_of(std::array{&input, &recurrent, &candidate}, is_shared);
}

void RunStep(const RecurrenceStep& step, const ArenaBatch& batch) {
  // Vectors of rows fill the tiles by themselves, and one stream's stay in cache.
  const int together = step.SharesWeights() && !step.rows_in_lanes ? batch.arenas : 1;
  for (int stream = 0; stream < batch.arenas; stream += together) {
    const ArenaBatch some = {.arena = batch[stream],
                             .stride = batch.stride,
                             .arenas = together,
                             .interleaved = batch.interleaved || step.rows_in_lanes,
                             .backwards = batch.backwards,
                             .weights_are_far = batch.weights_are_far && step.steps == 1};
    // Streams fill the tiles as well as steps do.
    LayerRun(step, some, (step.steps_ahead + together - 1) / together).Run();
  }
}

bool CanSumInputsFirst(const RecurrenceStep& step) {
  return step.steps_ahead == step.steps && step.SharesWeights() && !step.rows_in_lanes &&
         step.lengths.first == 0;
}

void SumInputs(const RecurrenceStep& step, const ArenaBatch& batch) {
  LayerRun(step, batch, step.steps).NextInputSums();
}

void RunFromInputSums(const RecurrenceStep& step, const ArenaBatch& batch) {
  LayerRun(step, batch, step.steps).TakeSteps(0, step.steps);
}

void RunStep(const CellGroupStep& step, const ArenaBatch& batch) {
  // From this many on, streams hide each other's waiting as well as layers do.
  constexpr int kEnoughStreams = 4;
  if (batch.arenas >= kEnoughStreams) {
    for (const RecurrenceStep& layer : step.layers) RunStep(layer, batch);
    return;
  }
  const auto run_small = GatesFor(step.layers[0]).run_small;
  for (int stream = 0; stream < batch.arenas; ++stream) {
    std::array<std::optional<LayerRun>, CellGroupStep::kMostLayers> layers;
    for (size_t i = 0; i < step.layers.size(); ++i) {
      layers[i].emplace(step.layers[i], ArenaBatch{.arena = batch[stream], .arenas = 1},
                        step.layers[i].steps_ahead);
    }
    for (int block = 0;; ++block) {
      std::array<SmallRun, CellGroupStep::kMostLayers> runs;
      size_t count = 0;
      for (size_t i = 0; i < step.layers.size(); ++i) {
        if (block < step.lags[i] || layers[i]->is_done()) continue;
        runs[count] = layers[i]->NextSmallRun();
        for (size_t at = count++; at > 0 && runs[at].steps > runs[at - 1].steps; --at) {
          std::swap(runs[at], runs[at - 1]);
        }
      }
      if (count == 0) break;
      run_small({runs.data(), count}, batch[stream]);
    }
  }
}

}  // namespace runnel

// A recurrent layer: the input product for many steps at once, then each step's own product and
// gates, while those sums are still in cache.
#include <algorithm>

#include "engine/kernels/gates.h"
#include "engine/kernels/product.h"

namespace runnel {
namespace {

class LayerRun {
 public:
  LayerRun(const RecurrenceStep& layer, const ArenaBatch& batch)
      : layer_(layer),
        batch_(batch),
        tiles_(Tiles(batch.interleaved)),
        gates_(GatesFor(layer)),
        rows_{.h_in = layer.first_h, .c_in = layer.first_c} {}

  void Run() {
    // Streams fill the tiles as well as steps do.
    const int ahead = (layer_.steps_ahead + batch_.arenas - 1) / batch_.arenas;
    const int steps = LongestRow();
    for (int done = 0; done < steps; done += ahead) {
      const int count = std::min(ahead, steps - done);
      const int first = layer_.reverse ? steps - done - count : done;
      Multiply(tiles_, layer_.input,
               {.count = count * layer_.batch,
                .starts = &layer_.x_starts[first * layer_.batch],
                .out = layer_.input_sums},
               batch_);
      const int last = first + count - 1;
      if (gates_.run_small != nullptr && batch_.arenas == 1) {
        Enter(layer_.reverse ? last : first, first);
        gates_.run_small(layer_, rows_, count, batch_.arena);
        Leave(layer_.reverse ? first : last);
        continue;
      }
      for (int i = 0; i < count; ++i) {
        const int time = layer_.reverse ? last - i : first + i;
        Enter(time, first);
        Advance();
        Leave(time);
      }
    }
    for (int time = steps; time < layer_.steps; ++time) {
      Repeat(layer_.reverse ? layer_.first_h : rows_.h_in, time);
    }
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
  if (step.SharesWeights()) {
    LayerRun(step, batch).Run();
    return;
  }
  for (int stream = 0; stream < batch.arenas; ++stream) {
    LayerRun(step, {batch[stream], 0, 1, batch.interleaved, batch.backwards}).Run();
  }
}

}  // namespace runnel

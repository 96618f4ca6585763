// Plans convolutions by Winograd's method.
#include <algorithm>

#include "engine/algebra/movement.h"
#include "engine/plan/copies.h"
#include "engine/plan/layers.h"
#include "engine/structure/winograd.h"

namespace runnel {
namespace {

// Enough to pay for reading the weights, while all their points stay in L2.
constexpr int32_t kTilesInBlock = 30;

// Nothing unless pixels are evenly spaced, and the channels of each are contiguous.
std::optional<WinogradStep::Pitch> PitchOf(const Product::Image& image, const Operand& windows) {
  const IndexList& starts = windows.starts;
  const int32_t next_row = starts[image.width] - starts[0];
  const int32_t next_window = starts[1] - starts[0];
  const int64_t next_image = image.batch > 1 ? starts[image.height * image.width] - starts[0] : 0;
  const WinogradStep::Pitch pitch = {
      .down = static_cast<int32_t>(image.dilation_down * next_row),
      .across = image.HasSquareTiles() ? static_cast<int32_t>(image.dilation_across * next_window)
                                       : windows.terms[1] - windows.terms[0]};
  std::vector<int32_t> terms =
      Offsets({image.channels, 3, image.taps}, {1, pitch.down, pitch.across});
  for (int32_t& term : terms) term += windows.terms[0];
  const Strided pixels(starts[0], {image.batch, image.height, image.width},
                       {next_image, next_row, next_window});
  return terms == windows.terms && starts == IndexList(pixels) ? std::optional(pitch)
                                                               : std::nullopt;
}

// The first of each pair of outputs along a side, which are `dilation` apart. An output that is
// left over pairs with one that is then computed twice. For 7 outputs 2 apart: 0, 1, 4 and 3.
std::vector<int32_t> PairsAlong(int64_t length, int64_t dilation) {
  std::vector<int32_t> firsts;
  for (int64_t at = 0; at < length; ++at) {
    if (at / dilation % 2 == 0)
      firsts.push_back(static_cast<int32_t>(at + dilation < length ? at : at - dilation));
  }
  return firsts;
}

}  // namespace

void PlanWinograd(Planner& planner, const Product& product, const Slots& output) {
  const Product::Image& image = product.winograd.value();
  const bool square = image.HasSquareTiles();
  const IndexList places = planner.arena().Locate(product.a.source);
  std::optional<Operand> windows = InPlace(product.a, places);
  if (!windows || !PitchOf(image, *windows)) {
    windows = CopyOperand(planner, product.a, places, /*innermost=*/1);
  }
  const Rows out = planner.OutputRows(output, product.weights.columns);
  WinogradStep step = {.in = PitchOf(image, *windows).value(),
                       .out = {static_cast<int32_t>(out.stride * image.width * image.dilation_down),
                               static_cast<int32_t>(out.stride * image.dilation_across)},
                       .channels = planner.Padded(image.channels),
                       .taps = square ? 1 : static_cast<int32_t>(image.taps)};
  const std::vector<int32_t> columns =
      square ? PairsAlong(image.width, image.dilation_across) : Offsets({image.width}, {1});
  for (int64_t first = 0; first < image.batch * image.height; first += image.height) {
    for (const int64_t y : PairsAlong(image.height, image.dilation_down)) {
      for (const int64_t x : columns) {
        const int64_t pixel = (first + y) * image.width + x;
        step.tiles.push_back({windows->starts[pixel] + windows->terms[0], out[pixel]});
      }
    }
  }
  step.block = std::min(kTilesInBlock, static_cast<int32_t>(step.tiles.size()));
  for (const Matrix& weights : WinogradWeights(product)) {
    Layer& layer = step.layers.emplace_back(LayerOf(planner, weights, step.block, std::nullopt));
    layer.terms = Offsets({step.taps, image.channels}, {step.channels, 1});
  }
  const int64_t rows = std::ssize(step.layers) * (step.block + 1);
  step.points = planner.ScratchRows(rows, int64_t{step.taps} * step.channels);
  step.sums = planner.ScratchRows(rows, product.weights.columns);
  planner.Add(std::move(step));
}

}  // namespace runnel

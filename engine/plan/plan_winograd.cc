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
  const int32_t down = starts[image.width] - starts[0];
  const int32_t across = windows.terms[1] - windows.terms[0];
  std::vector<int32_t> terms = Offsets({image.channels, 3, image.taps}, {1, down, across});
  for (int32_t& term : terms) term += windows.terms[0];
  const int64_t next_image = image.batch > 1 ? starts[image.height * image.width] - starts[0] : 0;
  const int64_t next_window = image.taps > 1 ? image.stride * across : starts[1] - starts[0];
  const Strided pixels(starts[0], {image.batch, image.height, image.width},
                       {next_image, down, next_window});
  if (terms != windows.terms || starts != IndexList(pixels)) return std::nullopt;
  return WinogradStep::Pitch{down, across};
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
                       .out = {static_cast<int32_t>(out.stride * image.width), out.stride},
                       .channels = planner.Padded(image.channels),
                       .taps = square ? 1 : static_cast<int32_t>(image.taps)};
  // The last tile of an odd side overlaps the one before it.
  const int64_t tile_width = square ? 2 : 1;
  for (int64_t first = 0; first < image.batch * image.height; first += image.height) {
    for (int64_t y = 0; y < image.height; y += 2) {
      for (int64_t x = 0; x < image.width; x += tile_width) {
        const int64_t pixel = (first + std::min(y, image.height - 2)) * image.width +
                              std::min(x, image.width - tile_width);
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

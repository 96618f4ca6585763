#include "engine/structure/winograd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "engine/algebra/movement.h"

namespace runnel {
namespace {

// With fewer, the transforms cost what the products save.
constexpr int64_t kFewestTerms = 16;
constexpr int64_t kFewestOutputs = 16;
constexpr int64_t kFewestTermsInAColumn = 64;
// The weights grow, and must be read for this many outputs at least.
constexpr int64_t kFewestPixels = 64;
constexpr int64_t kShortestSide = 6;

std::optional<Product::Image> ImageOf(const Grid& a) {
  if (a.shape.size() != 4 || a.rows.size() < kFewestPixels) return std::nullopt;
  const std::vector<int64_t> strides = Strides(a.shape);
  Product::Image image = {.batch = a.shape[0], .channels = a.shape[1]};
  image.taps = std::ssize(a.columns) / image.channels / 3;
  if (image.taps == 0) return std::nullopt;
  image.stride = a.rows[1] - a.rows[0];
  image.dilation_down = a.columns[image.taps] / strides[2];
  image.dilation_across = image.taps > 1 ? a.columns[1] : 1;
  image.height = a.shape[2] - 2 * image.dilation_down;
  if (image.dilation_down < 1 || image.height < kShortestSide * image.dilation_down) {
    return std::nullopt;
  }
  image.width = a.rows.size() / image.batch / image.height;
  const bool fits =
      image.width >= kShortestSide * image.dilation_across &&
      image.width * image.height >= kFewestPixels &&
      a.columns == Offsets({image.channels, 3, image.taps},
                           {strides[1], image.dilation_down * strides[2], image.dilation_across}) &&
      a.rows == IndexList::Offsets({image.batch, image.height, image.width},
                                   {strides[0], strides[2], image.stride});
  return fits ? std::optional(image) : std::nullopt;
}

// Sums of whole numbers may have to be exact, and an infinite weight must not meet another.
bool AreFiniteFractions(const Matrix& weights) {
  const LoadedMatrix all(weights);
  return AllAreFinite(*all.values) && std::ranges::any_of(*all.values, [](float weight) {
           return weight != std::trunc(weight);
         });
}

}  // namespace

void ChooseWinograd(Program& program, bool has_fixed_shapes) {
  for (Operation& operation : program.operations) {
    auto* product = std::get_if<Product>(&operation.primitive);
    if (product == nullptr || product->weights.columns < kFewestOutputs) continue;
    const std::optional<Product::Image> image = ImageOf(product->a);
    if (!image || image->channels < kFewestTerms) continue;
    const bool gains =
        image->HasSquareTiles() ||
        (has_fixed_shapes && std::min(image->channels * image->taps, product->weights.columns) >=
                                 kFewestTermsInAColumn);
    if (gains && AreFiniteFractions(product->weights)) product->winograd = image;
  }
}

std::vector<Matrix> WinogradWeights(const Product& product) {
  constexpr std::array<std::array<double, 3>, 4> kShares = {
      {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}};
  const Product::Image& image = product.winograd.value();
  const LoadedMatrix weights(product.weights);
  const int64_t outputs = weights.columns;
  const int64_t columns = image.HasSquareTiles() ? 4 : image.taps;
  // As [rows of a tile,columns,channels,outputs].
  std::vector<float> points(4 * columns * image.channels * outputs);
  std::vector<double> down(image.taps);
  for (int64_t n = 0; n < outputs; ++n) {
    for (int64_t channel = 0; channel < image.channels; ++channel) {
      for (int64_t row = 0; row < 4; ++row) {
        for (int64_t tap = 0; tap < image.taps; ++tap) {
          down[tap] = 0;
          for (int64_t k = 0; k < 3; ++k) {
            down[tap] += kShares[row][k] * weights.at((channel * 3 + k) * image.taps + tap, n);
          }
        }
        for (int64_t column = 0; column < columns; ++column) {
          const double weight =
              image.HasSquareTiles()
                  ? std::inner_product(down.begin(), down.end(), kShares[column].begin(), 0.0)
                  : down[column];
          points[((row * columns + column) * image.channels + channel) * outputs + n] =
              static_cast<float>(weight);
        }
      }
    }
  }
  const int64_t size = std::ssize(points) / (image.HasSquareTiles() ? 16 : 4);
  std::vector<Matrix> matrices;
  for (auto first = points.begin(); first != points.end(); first += size) {
    matrices.push_back(Matrix::ByRows(
        WeightsOf(std::make_shared<const std::vector<float>>(first, first + size)), outputs));
  }
  return matrices;
}

}  // namespace runnel

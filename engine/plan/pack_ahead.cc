#include "engine/plan/pack_ahead.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <set>
#include <utility>

#include "engine/overloaded.h"
#include "engine/plan/layers.h"
#include "engine/values/derived_weights.h"
#include "engine/values/weight_pool.h"

namespace runnel {
namespace {

// The levels of neighbours in a row of int8 panels.
void ReadLevels(const PackedMatrix& packed, int64_t row, int64_t column, std::span<float> out) {
  const Panels& panels = packed.panels;
  const auto* bytes = reinterpret_cast<const int8_t*>(packed.data.get()) + row / panels.words;
  for (size_t done = 0; done < out.size();) {
    const int64_t first = column + static_cast<int64_t>(done);
    const int8_t* level = bytes + sizeof(float) * IndexInPanels(panels, row % panels.words, first);
    const size_t end =
        std::min<size_t>(out.size(), done + panels.panel_width - first % panels.panel_width);
    for (; done < end; ++done, level += sizeof(float)) out[done] = *level;
  }
}

// What must be added to each column's levels to give `stored`, if that is all that parts them: a
// quantiser's zero points.
std::optional<std::vector<float>> ZeroPoints(const Matrix& stored, const PackedMatrix& packed) {
  std::vector<float> zeros(stored.columns);
  std::vector<float> levels;
  uint32_t differences = 0;
  ForEachRun(stored, [&](int64_t row, int64_t column, std::span<const float> weights) {
    levels.resize(weights.size());
    ReadLevels(packed, row, column, levels);
    float* zero = &zeros[column];
    for (size_t i = 0; i < weights.size(); ++i) {
      if (row == 0) zero[i] = weights[i] - levels[i];
      differences |=
          std::bit_cast<uint32_t>(levels[i] + zero[i]) ^ std::bit_cast<uint32_t>(weights[i]);
    }
  });
  return differences == 0 ? std::optional(zeros) : std::nullopt;
}

// Reads the elements in the order that they had before they were packed.
Weights::Reader Unpacker(SharedPacked packed, bool by_columns, std::vector<float> zeros = {}) {
  return [packed = std::move(packed), by_columns, zeros = std::move(zeros)](int64_t first,
                                                                            std::span<float> out) {
    const Panels& panels = packed->panels;
    for (float& weight : out) {
      const int64_t row = by_columns ? first % panels.depth : first / panels.width;
      const int64_t column = by_columns ? first / panels.depth : first % panels.width;
      ++first;
      if (panels.precision == Precision::kFloat32) {
        weight = packed->data.get()[IndexInPanels(panels, row, column)];
      } else {
        ReadLevels(*packed, row, column, {&weight, 1});
        weight += zeros[column];
      }
    }
  };
}

void AdoptIfLossless(const Matrix& matrix, const SharedPacked& packed) {
  const std::optional<Weights::Origin> origin = matrix.data->origin();
  if (!origin) return;
  const int64_t size = matrix.data->size();
  if (packed->panels.precision == Precision::kFloat32 && origin->is_copy) {
    origin->stored->Adopt(origin->first, size, Unpacker(packed, matrix.by_columns));
  } else if (packed->panels.precision == Precision::kInt8) {
    Matrix stored = matrix;
    stored.data = ViewOf({matrix.data, origin->stored}, Strided::Run(origin->first, size));
    if (std::optional<std::vector<float>> zeros = ZeroPoints(stored, *packed)) {
      origin->stored->Adopt(origin->first, size,
                            Unpacker(packed, matrix.by_columns, *std::move(zeros)));
    }
  }
}

}  // namespace

std::vector<SharedPacked> PackAhead(const Program& program, const ModelOptions& options,
                                    WeightStore& store) {
  Packer packer(store, options);
  std::set<SharedPacked> held;
  const auto hold = [&](const Matrix& matrix, const SharedPacked& packed) {
    if (held.insert(packed).second) AdoptIfLossless(matrix, packed);
  };
  const auto pack = [&](const Matrix& matrix, bool takes_bytes) {
    hold(matrix, packer.Pack(matrix, takes_bytes));
  };
  const Overloaded pack_weights_of{
      [&](const Product& product) { pack(product.weights, product.takes_bytes); },
      [&](const Recurrence& layer) {
        for (const CellProduct& product : ProductsOf(layer)) {
          if (const auto matrix = product.ConstantWeights()) pack(*matrix, product.takes_bytes);
        }
      },
      [&](const Lookup& lookup) {
        if (const auto* table = std::get_if<Matrix>(&lookup.table)) {
          hold(*table, packer.PackRows(*table));
        }
      },
      [](const auto&) {}};
  for (const Operation& operation : program.operations) {
    std::visit(pack_weights_of, operation.primitive);
  }
  return {held.begin(), held.end()};
}

}  // namespace runnel

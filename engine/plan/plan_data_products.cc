// Plans products of two values of one stream, as in attention.
#include <algorithm>
#include <tuple>

#include "engine/algebra/movement.h"
#include "engine/plan/copies.h"

namespace runnel {
namespace {

// One side of a product, as [count,size,k].
struct Side {
  const Slots& slots;
  int64_t size;
  int64_t stride;
  int64_t term_stride;
};

Grid GridOf(const DataProduct& product, const Side& side, const Shape& rows,
            const std::vector<int64_t>& strides) {
  const Shape shape = side.term_stride != 1 ? Shape{product.count, product.k, side.size}
                                            : Shape{product.count, side.size, product.k};
  return {side.slots, shape, IndexList::Offsets(rows, strides),
          Offsets({product.k}, {side.term_stride})};
}

// A step for each matrix costs more than it saves if that is tiny.
bool SuitsTiles(const DataProduct& product) {
  const auto [least, most] = std::minmax(product.m, product.n);
  return most * product.k >= 4096 || (least >= 4 && least * most * product.k >= 1024);
}

// With the rows of `a` in the lanes, a softmax over each needs no transposes, and nor does the
// product after it. For attention's scores, that product is `k` wide. If it would leave lanes empty
// the other way round, some empty lanes here are worth while.
bool SuitsLeftSideAcross(const Planner& planner, const DataProduct& product) {
  const bool has_ragged_heads = product.k < product.n && planner.Padded(product.k) != product.k;
  const int64_t eighths = has_ragged_heads ? 9 : 8;
  return 8 * product.n * planner.Padded(product.m) <=
         eighths * product.m * planner.Padded(product.n);
}

// `across` takes the place of weights, and `down` gives the rows.
void PlanTiles(Planner& planner, const DataProduct& product, const Side& across, const Side& down,
               const Slots& output) {
  const auto [count, k] = std::pair(product.count, product.k);
  std::vector<Slot> by_term;
  by_term.reserve(across.slots.size());
  for (const int32_t at :
       Offsets({count, k, across.size}, {k * across.size, across.term_stride, across.stride})) {
    by_term.push_back(across.slots[at]);
  }
  const Rows weights = AsRows(planner, Slots(std::move(by_term)), across.size);
  const Operand rows =
      AsOperand(planner, GridOf(product, down, {count, down.size}, {down.size * k, down.stride}));

  const int32_t pitch = planner.Padded(across.size);
  const Region region = planner.arena().Allocate(count * down.size * pitch);
  const bool by_columns = &across.slots == &product.a;
  planner.arena().Assign(
      output, region,
      IndexList::Offsets({count, product.m, product.n},
                         {down.size * pitch, by_columns ? 1 : pitch, by_columns ? pitch : 1}));
  const Rows out = {region.first, pitch};
  for (int64_t i = 0; i < count; ++i) {
    planner.Add(ProductStep{
        .layer = {Panels::InArena(k, across.size, {weights[i * k], weights.stride}), rows.terms},
        .count = down.size,
        .starts = rows.starts.At(IndexList::Range(static_cast<int32_t>(i * down.size), down.size))
                      .ToVector(),
        .out = {out[i * down.size], pitch}});
  }
}

}  // namespace

// Every way sums in the same order, so the choice changes no result.
void PlanOperation(Planner& planner, const DataProduct& product,
                   const std::vector<Slots>& outputs) {
  const auto [count, m, k, n] = std::tuple(product.count, product.m, product.k, product.n);
  const Side a = {product.a, m, k, 1};
  const Side b = {product.b, n, 1, n};
  if (planner.interleaved() || !SuitsTiles(product)) {
    const Reduce sums = {ReduceOp::kSum, GridOf(product, a, {count, m, n}, {m * k, k, 0}),
                         GridOf(product, b, {count, m, n}, {k * n, 0, 1})};
    PlanOperation(planner, sums, outputs);
  } else if (SuitsLeftSideAcross(planner, product)) {
    PlanTiles(planner, product, a, b, outputs[0]);
  } else {
    PlanTiles(planner, product, b, a, outputs[0]);
  }
}

}  // namespace runnel

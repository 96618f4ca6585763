// Plans products.
#include "engine/plan/copies.h"
#include "engine/plan/layers.h"

namespace runnel {
namespace {

Finish FinishOf(Planner& planner, const Product::Epilogue& epilogue) {
  using Kind = Finish::Kind;
  if (epilogue.columns.empty())
    return {epilogue.op == MapOp::kAdd ? Kind::kAddRows : Kind::kMulRows};
  const Address columns = {planner.Hold(planner.packer().Table(epilogue.columns))};
  switch (epilogue.op) {
    case MapOp::kAdd:
      return {Kind::kAdd, columns};
    case MapOp::kMul:
      return {Kind::kMul, columns};
    case MapOp::kMax:
      return {Kind::kMax, columns};
    case MapOp::kMin:
      return {Kind::kMin, columns};
    default:
      return {Kind::kLeak, columns};
  }
}

}  // namespace

void PlanOperation(Planner& planner, const Product& product, const std::vector<Slots>& outputs) {
  const int64_t width = product.weights.columns;

  ProductStep step{LayerOf(planner, product.weights, std::ssize(product.a.rows))};
  step.starts = Connect(planner, step.layer, product.a);
  for (const Product::Epilogue& epilogue : product.epilogues) {
    step.layer.finishes.push_back(FinishOf(planner, epilogue));
  }
  if (!product.other.empty()) step.other = AsRows(planner, product.other, width);
  step.out = planner.OutputRows(outputs[0], width);
  planner.Add(std::move(step));
}

void PlanOperation(Planner& planner, const DataProduct& product,
                   const std::vector<Slots>& outputs) {
  const Address a = AsRun(planner, product.a);
  const Address b = AsRun(planner, product.b);
  planner.Add(BlasStep{{product.count, product.m, product.k, product.n},
                       a,
                       b,
                       planner.OutputRows(outputs[0], outputs[0].size()).first});
}

}  // namespace runnel

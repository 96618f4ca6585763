// Makes and keeps the plans of one model.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/analysis/analysis.h"
#include "engine/plan/weight_store.h"
#include "engine/runtime/chunk_plan.h"
#include "engine/runtime/plan_cache.h"

namespace runnel {

// Where time can be cut, a chunk runs as blocks whose lengths are powers of two, so that any length
// needs only a few bound plans, and chunks of unequal lengths share batches.
// Safe to use from any thread.
class ChunkPlanner {
 public:
  // Ends the load: checks streaming, and compiles at once if the model takes only one kind of
  // chunk. Nothing reads the model's files afterwards. Throws ModelError.
  ChunkPlanner(Analysis analysis, ModelOptions options);

  const Analysis& analysis() const { return analysis_; }
  const ModelLimits& limits() const { return options_.limits; }

  // Null if there is no plan yet. Allocates nothing.
  std::shared_ptr<const ChunkPlanImpl> Find(std::span<const TensorView> inputs);
  // `inputs` have passed CheckInputs. Null if that needs compiling, and `may_compile` is false.
  // Throws ModelError.
  std::shared_ptr<const ChunkPlanImpl> Make(std::span<const TensorView> inputs, bool may_compile);
  bool DropIdle();

  std::vector<Tensor> ExampleInputs() const;

 private:
  void PackWeights();
  void CompileOnlyPlan();
  std::shared_ptr<const ChunkPlanImpl> Build(const Specialisation& choice,
                                             std::span<const TensorView> inputs, bool may_compile,
                                             bool may_cut = true);
  int64_t CountGrains(const Specialisation& choice) const;
  bool ShouldCut(const Specialisation& choice, int64_t grains) const;
  std::vector<PlanRun> Cut(int64_t grains) const;
  std::shared_ptr<const BoundPlan> BlockOf(int64_t grains, std::span<const TensorView> inputs,
                                           bool may_compile);
  void LayOut(ChunkPlanImpl& chunk_plan, int64_t grains, bool is_cut) const;

  Analysis analysis_;
  const ModelOptions options_;
  const std::shared_ptr<const ModelFacts> facts_;
  // Whether every chunk has the same shapes.
  bool is_fixed_ = false;
  WeightStore weights_;
  std::vector<SharedPacked> packed_ahead_;
  PlanCache<PlanRun> blocks_;
  PlanCache<ChunkPlanImpl> chunk_plans_;
};

}  // namespace runnel

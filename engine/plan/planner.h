// What the parts of the planner share while they make one layout.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/passes/optimise.h"
#include "engine/plan/arena.h"
#include "engine/plan/cell_group.h"
#include "engine/plan/packing.h"
#include "engine/plan/plan.h"

namespace runnel {

class Planner {
 public:
  Planner(const OptimisedProgram& optimised, bool interleaved, Packer& packer,
          int64_t memory_bytes);

  const Program& program() const { return program_; }
  const Dataflow& flow() const { return flow_; }
  Arena& arena() { return arena_; }
  Packer& packer() { return packer_; }
  Layout& layout() { return layout_; }
  bool interleaved() const { return layout_.interleaved; }

  // Elements in a vector.
  int span() const { return span_; }
  int32_t Padded(int64_t elements) const {
    return static_cast<int32_t>((elements + span_ - 1) / span_ * span_);
  }
  // A place, or a distance between places, as the kernels count it.
  int32_t Floats(int64_t elements) const { return static_cast<int32_t>(elements * unit_); }
  std::vector<int32_t> Floats(Places places) const;

  // Room that lasts for the operation in hand.
  Place Scratch(int64_t size);
  Rows ScratchRows(int64_t rows, int64_t width);
  // Places `output` as rows of `width`, each starting on a vector.
  Rows OutputRows(const Slots& output, int64_t width);
  // The words of each element of `slots`, which are all held in one way.
  int WordsEach(const Slots& slots) const;
  // Places the elements of `output` side by side, and returns where the first is.
  int32_t OutputRun(const Slots& output);
  int32_t OutputRun(const Slots& output, Region region);
  // Keeps `constants` alive for as long as the layout.
  const float* Hold(SharedConstants constants) {
    return layout_.constants.emplace_back(std::move(constants)).get();
  }
  const float* Hold(const SharedFloats& values) { return Hold({values, values->data()}); }

  // Adds the steps of the next operations up to `end`, and frees each block after its last reader.
  void PlanOperations(int end);
  // The scratch taken since the last operation lasts to the end.
  void KeepScratch() { scratch_.clear(); }
  // The steps that there were once the latest recurrent layer had its input in place.
  size_t steps_to_cell_input() const { return steps_to_cell_input_; }
  void NoteCellInput() { steps_to_cell_input_ = layout_.steps.size(); }
  // Whether one operand of the operation in hand reads `block`, and nothing later does.
  bool IsLastReadOf(int block) const;
  // Names the node that the next steps come from.
  void SetNode(const std::string& node) { node_ = node; }
  void Add(Step step);
  // For a layer that may be run with those of the operations next to it.
  void AddSmallCell(RecurrenceStep step);

 private:
  const Program& program_;
  const Dataflow& flow_;
  Packer& packer_;
  int span_;
  int unit_;
  Arena arena_;
  Layout layout_;
  // By operation: the blocks that nothing after it reads.
  std::vector<std::vector<int>> last_read_;
  int operation_ = 0;
  size_t steps_to_cell_input_ = 0;
  std::string node_;
  std::vector<Region> scratch_;
  // The small cells whose step is still to be added.
  CellGroup cells_;
};

// Each adds the steps for one operation, and places its outputs.
void PlanOperation(Planner& planner, const Map& map, const std::vector<Slots>& outputs);
void PlanOperation(Planner& planner, const Reduce& reduce, const std::vector<Slots>& outputs);
void PlanOperation(Planner& planner, const Lookup& lookup, const std::vector<Slots>& outputs);
void PlanOperation(Planner& planner, const Scatter& scatter, const std::vector<Slots>& outputs);
void PlanOperation(Planner& planner, const TopK& top, const std::vector<Slots>& outputs);
void PlanOperation(Planner& planner, const While& loop, const std::vector<Slots>& outputs);
void PlanOperation(Planner& planner, const Product& product, const std::vector<Slots>& outputs);
void PlanOperation(Planner& planner, const DataProduct& product, const std::vector<Slots>& outputs);
void PlanOperation(Planner& planner, const Recurrence& layer, const std::vector<Slots>& outputs);
void PlanWinograd(Planner& planner, const Product& product, const Slots& output);
// For the maps and reductions that the float kernels cannot run.
void PlanExactly(Planner& planner, const Map& map, const Slots& output);
void PlanExactly(Planner& planner, const Reduce& reduce, const Slots& output);

}  // namespace runnel

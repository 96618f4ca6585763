// Plans what goes between the streams' own memory and the arena, and moves as little state as it
// can.
#pragma once

#include <vector>

#include "engine/passes/state_order.h"
#include "engine/plan/compile.h"
#include "engine/plan/planner.h"

namespace runnel {

// Finds the state that only shifts along, stays, or has rows scattered into it, and takes it out of
// the program's outputs: what is left of each state output is the elements that must be stored, in
// order. A lookup in state reads it where it lies.
class StateTraffic {
 public:
  StateTraffic(Program& program, const std::vector<StateBinding>& bindings);

  const std::vector<StateShift>& shifts() const { return shifts_; }
  StatePorts ports() const { return {state_inputs_, state_outputs_}; }

  // Places the inputs that the program reads.
  void PlanLoads(Planner& planner) const;
  // These make what they store, and checks, contiguous where need be.
  void PlanStateStores(Planner& planner) const;
  void PlanOutputStores(Planner& planner) const;

 private:
  struct Patch {
    Scatter scatter;
    int binding;
    int64_t offset;
  };

  void FindShifts(Program& program, int index, const Dataflow* flow);
  int64_t FindPatches(const Program& program, const Dataflow& flow, int index, int64_t position);
  void FindLookups(Program& program) const;

  const std::vector<StateBinding>& bindings_;
  // Later ones only keep what the patches read.
  const int outputs_;
  std::vector<int> state_inputs_;
  std::vector<int> state_outputs_;
  std::vector<StateShift> shifts_;
  std::vector<Patch> patches_;
  // By binding: where each element left in its output goes in that tensor.
  std::vector<std::vector<int32_t>> stored_;
};

}  // namespace runnel

// The last two stages: optimise a program, and plan it for this machine.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/model_options.h"
#include "engine/plan/weight_store.h"
#include "engine/program/program.h"

namespace runnel {

struct Plan;

// An input and an output of a program that live at `offset` in a stream's state.
struct StateBinding {
  int input;
  int output;
  int64_t offset;
};

// Tests check the interleaved layout where it would not be chosen.
enum class LayoutChoice : uint8_t { kFastest, kInterleavedIfPossible };

// The plan shares packed weights through `weights`, and keeps them alive. Throws ModelError.
std::shared_ptr<const Plan> Compile(Program program, const std::vector<StateBinding>& state,
                                    const ModelOptions& options, WeightStore& weights,
                                    LayoutChoice choice = LayoutChoice::kFastest);

int64_t MultiplyAdds(const Plan& plan);
// For the largest batch.
int64_t ArenaBytes(const Plan& plan);

}  // namespace runnel

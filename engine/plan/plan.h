// A compiled program: immutable, and shared by all threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/kernels/steps.h"

namespace runnel {

// A run of floats that goes between a stream's memory and the arena.
struct Transfer {
  bool is_state;
  // Among the inputs or outputs that are not state, or among the state bindings.
  int index;
  // From the start of that input or output, or of the stream's whole state.
  int64_t offset;
  int32_t in_arena;
  int32_t count;
  // How its elements are held, and so how a NaN or an infinity among them would look.
  DataType held = DataType::kFloat32;
  // The program's own checks look for those.
  bool may_be_missing = false;
  // It may be one of several like it, evenly spaced in both places, as a cache's rows are.
  int32_t rows = 1;
  int32_t offset_step = 0;
  int32_t arena_step = 0;
};

// State that only shifts along, as a cache of past frames does. It never enters the arena.
struct StateShift {
  int64_t from;
  int64_t to;
  int64_t count;
};

// The steps that lead from a stream's state to its next value. All others can be taken for many of
// its chunks at once.
struct SerialSteps {
  size_t first = 0;
  size_t end = 0;
  // A recurrent layer among them whose input sums can be made before the first.
  std::optional<size_t> cell;
};

// How to run a program in one layout. The arena's first vector must hold zeros.
struct Layout {
  static constexpr int kMostStreams = 64;

  bool interleaved = false;
  int64_t arena_floats = 0;
  // Streams that go through the steps together.
  int streams = 1;
  // In the order of their places, since each may overwrite what lies just past it.
  std::vector<Transfer> loads;
  std::vector<Step> steps;
  SerialSteps serial;
  // The node that each step came from.
  std::vector<std::string> nodes;
  std::vector<int32_t> checks;
  std::vector<Transfer> stores;
  // Made after the shifts.
  std::vector<StatePatch> patches;
  // What the steps' pointers point to.
  std::vector<std::shared_ptr<const float>> constants;
};

struct Plan {
  int lanes;
  Layout separate;
  // Only where it is faster, which is from `interleaved_from` streams up.
  std::optional<Layout> interleaved;
  int interleaved_from = 0;
  // See ArenaBatch.
  bool weights_are_far = false;
  // Done in order, before the stores.
  std::vector<StateShift> shifts;
  std::vector<std::string> check_messages;
  int64_t multiply_adds = 0;
};

}  // namespace runnel

// What a user may say about a model beyond its file.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/precision.h"
#include "engine/tensor.h"

namespace runnel {

enum class StateMode : uint8_t {
  kFind,   // Decide from the graph.
  kCarry,  // Carry all the history that the file does not expose.
  kNone,   // Carry nothing: state tensors are ordinary inputs and outputs.
  kOnly,   // Carry the state pairs, and nothing else.
};

// Where state starts when the file holds a value for it.
enum class HiddenStart : uint8_t {
  kFind,  // The file's, but refuse a file of one step, where it may be left from a trial run.
  kFile,
  kZero,
};

struct StatePair {
  std::string output;
  std::string input;

  bool operator==(const StatePair&) const = default;
};

struct ModelLimits {
  // Compiled plans kept for one model. The least recently used goes first.
  int64_t plans = 64;
  // Elements in one input of one chunk.
  int64_t chunk_elements = int64_t{1} << 24;
  // Bytes for the model's weights, and again for compiling any one plan.
  int64_t memory_bytes = int64_t{2} << 30;
  // Trips in one chunk of a Loop that has no bound of its own.
  int64_t trips = 1024;

  bool operator==(const ModelLimits&) const = default;
};

struct ModelOptions {
  // Input name to its value as typed: one number, or comma-separated numbers in row-major order.
  std::map<std::string, std::string> pinned;
  // Input name to the shape of its chunks. An axis of kAnySize stays free.
  std::map<std::string, Shape> shapes;
  // Shapes of a chunk that the caller has at hand. They settle only what `shapes` leaves open and
  // the model cannot leave free.
  std::map<std::string, Shape> example_shapes;
  StateMode state_mode = StateMode::kFind;
  // Added to the pairs found.
  std::vector<StatePair> state_pairs;
  // Also pairs the inputs and outputs that line up in order.
  bool pairs_in_order = false;
  HiddenStart hidden_start = HiddenStart::kFind;
  // State name to where it starts: numbers as in `pinned`, or the path of a file that ends in .npy.
  std::map<std::string, std::string> initial;
  // Empty means every output that is not state.
  std::vector<std::string> outputs;
  Precision precision = Precision::kFloat32;
  ModelLimits limits;

  bool operator==(const ModelOptions&) const = default;
};

}  // namespace runnel

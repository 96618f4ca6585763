// What each timed engine implements. contestant.cc holds the main() that they all share, so every
// engine is checked and timed by the same loop. bench/contest.py writes the task.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace runnel::bench {

// An input holds [chunks, lanes, *shape]; an output holds [lanes, *shape].
struct Port {
  std::string name;
  int onnx_type = 0;
  std::vector<int64_t> shape;
  size_t size = 0;  // Bytes in `shape`.
  std::vector<std::byte> bytes;

  std::span<std::byte> at(size_t index) { return std::span(bytes).subspan(index * size, size); }
  float* floats(size_t index = 0) { return reinterpret_cast<float*>(at(index).data()); }
};

// Float32, and zero at the start.
struct CarriedState {
  std::string input;
  std::string output;
  std::vector<int64_t> shape;
};

struct Task {
  std::string model;
  // Runnel takes each stream as a lane. A peer has one lane, with the streams in its batch axis.
  int lanes = 1;
  int chunks = 1;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<CarriedState> state;
  // A bare cell's W, R and bias, for the peers that read no ONNX.
  std::vector<Port> weights;
  // Empty, or a shape for each input, of a chunk that needs another plan.
  std::vector<std::vector<int64_t>> other_shapes;
  std::map<std::string, std::string> pinned;
  std::map<std::string, std::string> options;
};

// Throws when it cannot run the task, which outlives it.
class Contestant {
 public:
  virtual ~Contestant() = default;
  // Advances every stream by one chunk.
  virtual void Step(int chunk) = 0;
  // Puts the last results in the task's outputs, if Step does not. Not timed.
  virtual void Publish() {}
  // Compiles for the task's other shapes, if this engine compiles.
  virtual void PrepareOtherShapes() {}
  virtual std::string Version() const = 0;
  // In one chunk of one stream. Zero when not known.
  virtual int64_t MultiplyAdds() const { return 0; }
};

std::unique_ptr<Contestant> MakeContestant(Task& task);

}  // namespace runnel::bench

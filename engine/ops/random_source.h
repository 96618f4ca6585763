// Random numbers from a state that each stream carries: a hash of its seed, of the chunk's number
// and of the draw's number in the chunk. So a stream can be replayed or resumed.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/ops/expr.h"

namespace runnel {

class RandomSource {
 public:
  explicit RandomSource(Builder& builder) : builder_(builder) {}

  // Uniform in [0, 1). The first call adds kRandomState to the program's inputs.
  Expr Draw(const Shape& shape, float node_seed);
  // Adds the next chunk's state to the program's outputs, if anything was drawn.
  void Finish();

 private:
  Builder& builder_;
  std::optional<Expr> state_;
  int64_t drawn_ = 0;
};

}  // namespace runnel

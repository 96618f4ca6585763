// A branch or a loop's body as a program of its own, which runs only for the streams that take it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/ops/op.h"

namespace runnel {

// It updates some variables. The first is a bool scalar: whether it is to run, or run again.
class Subprogram {
 public:
  // The variables, as the subprogram finds them.
  class Variables {
   public:
    explicit Variables(Builder& builder) : builder_(builder) {}
    // `like` may belong to any builder.
    Expr Get(size_t index, const Value& like);

   private:
    Builder& builder_;
    std::map<size_t, Expr> known_;
  };
  // Lowers through the op's walk, and returns each variable's next value.
  using Lower = std::function<std::vector<Expr>(Variables& variables)>;

  // Nothing if it can only be unrolled: it has a shape that hangs on the trip, draws random
  // numbers, or holds state that a stream carries. Unrolling then meets any true fault again.
  static std::optional<Subprogram> Try(const Op& op, const Lower& lower);

  const std::vector<Port>& results() const { return body_->outputs; }
  // Whether skipping it saves more than entering it costs.
  bool IsWorthSkipping() const;

  // Returns the variables' last values. The subprogram itself must see to `most_trips`.
  std::vector<Expr> Run(std::vector<Expr> initial, int64_t most_trips) const;

 private:
  std::shared_ptr<const Program> body_;
  // The outer values that it reads.
  std::vector<Expr> captured_;
};

// Zeros of the port's type and shape.
Expr ZerosFor(const Op& op, const Port& port);

}  // namespace runnel

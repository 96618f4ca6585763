#include "engine/ops/random_source.h"

#include "engine/graph/limits.h"
#include "engine/ops/lower.h"

namespace runnel {
namespace {

Expr Hash(Operand a, Operand b) { return Apply(MapOp::kRandom, a, b); }

}  // namespace

Expr RandomSource::Draw(const Shape& shape, float node_seed) {
  CheckShape(shape);
  const int64_t count = builder_.Reserve(shape);
  if (count > kMaxExactInteger - drawn_) {
    throw LimitError(absl::StrCat("a chunk draws more than ", kMaxExactInteger, " random numbers"));
  }
  if (!state_) {
    state_ = Expr(builder_, builder_.AddInput(std::string(kRandomState), DataType::kFloat32, {4}));
  }
  const Expr draws = state_->With(Value::Ints(shape, Iota(drawn_, drawn_ + count))).ToFloat();
  drawn_ += count;
  // Each hash keeps 24 bits, so the draw's number goes in first: chunks whose keys collided would
  // otherwise repeat all of their draws.
  const auto half = [&](int word) {
    return Hash(Hash(state_->At(0, word), draws), state_->At(0, 2 + word));
  };
  const Expr low = half(0);
  return Hash(Hash(low, node_seed), half(1));
}

void RandomSource::Finish() {
  if (!state_) return;
  const auto next = [](const Expr& word) {
    return Where(Less(word, kMaxExactInteger), word + 1, 0);
  };
  const Expr low = next(state_->Slice(0, 2, 1));
  const Expr high = state_->Slice(0, 3, 1);
  builder_.AddOutput(std::string(kRandomState),
                     Concat({state_->Slice(0, 0, 2), low, Where(Not(low), next(high), high)}, 0));
}

}  // namespace runnel

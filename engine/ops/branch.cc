// If.
#include <algorithm>

#include "engine/ops/families.h"
#include "engine/ops/subgraphs.h"
#include "engine/ops/subprogram.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

// One side of an If. Where a stream's data decides, it is a subprogram if that is worth it, and is
// otherwise computed for every stream.
class Branch {
 public:
  Branch(const Op& op, const char* name, Expr live)
      : op_(op), body_(op.Subgraph(name)), live_(std::move(live)) {
    CheckRange("the number of a branch's outputs", body_.outputs.size(), op.output_count());
    for (int i = 0; i < op.output_count(); ++i) {
      if (op.Wants(i)) wanted_.push_back(body_.outputs[i]);
    }
  }

  void TrySubprogram() {
    Walk& walk = op_.walk();
    if (live_.IsConstant() || !walk.MayTrySubprogram(body_)) return;
    subprogram_ = Subprogram::Try(op_, [&](Subprogram::Variables&) {
      std::vector<Expr> next = {Boolean(op_, false)};
      for (const Item& item : walk.Call(body_, {}, wanted_)) next.push_back(AsTensor(item));
      return next;
    });
    if (!subprogram_ || subprogram_->IsWorthSkipping()) return;
    subprogram_.reset();
    walk.NoteSmall(body_);
  }

  bool is_subprogram() const { return subprogram_.has_value(); }

  // For a subprogram, zeros that only have their shapes.
  std::vector<Item> Results() const {
    if (!subprogram_) return CallWhile(op_, live_, body_, {}, wanted_);
    std::vector<Item> zeros;
    for (const Port& port : std::span(subprogram_->results()).subspan(1)) {
      zeros.emplace_back(ZerosFor(op_, port));
    }
    return zeros;
  }

  // The subprogram's results for the streams that take it, and `others` for the rest.
  std::vector<Item> RunOver(const std::vector<Item>& others) const {
    std::vector<Expr> initial = {live_};
    for (const Item& other : others) initial.push_back(AsTensor(other));
    const std::vector<Expr> last = subprogram_->Run(std::move(initial), 1);
    return {last.begin() + 1, last.end()};
  }

 private:
  const Op& op_;
  const Body& body_;
  const Expr live_;
  std::vector<ValueId> wanted_;
  std::optional<Subprogram> subprogram_;
};

bool AreAlike(const Item& a, const Item& b) {
  const Expr* x = std::get_if<Expr>(&a);
  const Expr* y = std::get_if<Expr>(&b);
  return x != nullptr && y != nullptr && x->shape() == y->shape();
}

std::vector<Item> EitherResults(const Expr& condition, Branch& yes, Branch& no) {
  yes.TrySubprogram();
  no.TrySubprogram();
  std::vector<Item> first = yes.Results();
  std::vector<Item> second = no.Results();
  if ((yes.is_subprogram() || no.is_subprogram()) && std::ranges::equal(first, second, AreAlike)) {
    if (!yes.is_subprogram()) return no.RunOver(first);
    return yes.RunOver(no.is_subprogram() ? no.RunOver(second) : second);
  }
  if (yes.is_subprogram()) first = yes.RunOver(first);
  if (no.is_subprogram()) second = no.RunOver(second);
  for (size_t i = 0; i < first.size(); ++i) first[i] = Select(condition, first[i], second[i]);
  return first;
}

}  // namespace

Outputs LowerIf(const Op& op) {
  const Expr condition = Decide(op.Input(0)).Cast(DataType::kBool);
  Branch yes(op, "then_branch", condition);
  Branch no(op, "else_branch", Not(condition));
  const std::vector<Item> results = condition.IsConstant()
                                        ? (IsAll(condition, 0) ? no : yes).Results()
                                        : EitherResults(condition, yes, no);
  std::vector<Item> outputs(op.output_count(), condition);
  for (int i = 0, next = 0; i < op.output_count(); ++i) {
    if (op.Wants(i)) outputs[i] = results[next++];
  }
  return Outputs(std::move(outputs));
}

}  // namespace runnel

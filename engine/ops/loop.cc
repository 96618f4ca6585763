// Loop, unrolled.
#include "engine/ops/families.h"
#include "engine/ops/subgraphs.h"
#include "engine/program/arithmetic.h"

namespace runnel {
namespace {

// The most trips of a Loop that only its data can end.
constexpr int64_t kMaxOpenTrips = 256;

// Once a Loop's condition is data, trips are computed whether they run or not, and only
// the results are selected. So counters stay constant, and what they index costs nothing.
class LoopUnroller {
 public:
  LoopUnroller(const Op& op, const Body& body, const std::vector<Item>& initial)
      : op_(op),
        body_(body),
        values_(initial),
        first_results_(initial),
        results_(initial),
        collector_(body.outputs.size() - 1 - initial.size()),
        limit_(op.Has(0) ? std::optional(Decide(op.Input(0))) : std::nullopt),
        wanted_(op.Has(1) ? Decide(op.Input(1)) : Boolean(op, true)) {}

  void Run() {
    for (Expr live = Live(); !IsAll(live, 0); live = Live()) {
      if (!live.IsConstant() && !IsBounded() && ++open_trips_ > kMaxOpenTrips) {
        Require(op_.builder(), Not(live), absl::StrCat("it ran past ", kMaxOpenTrips, " trips"));
        break;
      }
      Trip(live);
      if (trips_ == 0) first_results_ = results_;
      CheckTrips(++trips_);
    }
    if (trips_ == 0 && WantsScanOutputs()) Trip(Boolean(op_, false));
  }

  int64_t trips() const { return trips_; }
  bool ragged() const { return ragged_; }
  const std::vector<Item>& first_results() const { return first_results_; }
  const std::vector<Item>& results() const { return results_; }

  std::vector<Item> AllOutputs() const {
    std::vector<Item> outputs = results_;
    if (!WantsScanOutputs()) return outputs;
    if (ragged_) Refuse("a stream's data decides the length of its scan outputs");
    for (size_t i = 0; i < collector_.size(); ++i) {
      outputs.emplace_back(collector_.Stacked(i, trips_));
    }
    return outputs;
  }

 private:
  // Exporters write the largest integer for "no limit".
  bool IsBounded() const {
    return limit_ && limit_->IsConstant() && IsAll(LessOrEqual(*limit_, kMaxTrips), 1);
  }

  bool WantsScanOutputs() const {
    for (int i = static_cast<int>(results_.size()); i < op_.output_count(); ++i) {
      if (op_.Wants(i)) return true;
    }
    return false;
  }

  Expr Live() const { return limit_ ? And(wanted_, Less(trips_, *limit_)) : wanted_; }

  void Trip(const Expr& live) {
    std::vector<Item> arguments = {op_.Wrap(Value::Ints({}, {trips_})), Boolean(op_, true)};
    arguments.insert(arguments.end(), values_.begin(), values_.end());
    const std::vector<Item> next = CallWhile(op_, live, body_, std::move(arguments), body_.outputs);
    for (size_t i = 0; i < values_.size(); ++i) {
      values_[i] = next[i + 1];
      results_[i] = Select(live, values_[i], results_[i]);
    }
    collector_.Add(std::span(next).subspan(1 + values_.size()));
    ragged_ = ragged_ || !live.IsConstant();
    wanted_ = And(wanted_, ragged_ ? AsTensor(next[0]).Reshape({}) : Decide(AsTensor(next[0])));
  }

  const Op& op_;
  const Body& body_;
  std::vector<Item> values_;
  std::vector<Item> first_results_;
  std::vector<Item> results_;
  Collector collector_;
  const std::optional<Expr> limit_;
  Expr wanted_;
  int64_t trips_ = 0;
  int64_t open_trips_ = 0;
  bool ragged_ = false;
};

}  // namespace

Outputs LowerLoop(const Op& op) {
  const Body& body = op.Subgraph("body");
  std::vector<Item> initial;
  for (int i = 2; i < op.input_count(); ++i) initial.push_back(op.InputItem(i));
  if (body.inputs.size() != initial.size() + 2 || body.outputs.size() <= initial.size()) {
    Refuse("its body's inputs and outputs do not match its own");
  }
  const LoopSites sites(op, std::span(body.inputs).subspan(2), std::span(body.outputs).subspan(1),
                        false, initial);
  LoopUnroller loop(op, body, initial);
  loop.Run();
  sites.Suspend(loop.first_results(), loop.results(), loop.trips(), loop.ragged());
  return Outputs(loop.AllOutputs());
}

}  // namespace runnel

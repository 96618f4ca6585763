// Loop. Trips that are sure to run are unrolled, and the rest are a subprogram.
#include <algorithm>

#include "engine/ops/families.h"
#include "engine/ops/open_loop.h"
#include "engine/ops/subgraphs.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

// The most trips that are unrolled of a Loop that only its data can end.
constexpr int64_t kMostOpenTrips = 256;
// These show the analysis all that more would, if the trips decide the length of a result.
constexpr int64_t kRaggedTripsToAnalyse = 4;

// Where there can be no subprogram, trips are computed whether they run or not, and only the
// results are selected. So counters stay constant, and may decide shapes.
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
        wanted_(op.Has(1) ? Decide(op.Input(1)) : Boolean(op, true)),
        length_(op.Wrap(Value::Ints({}, {0}))) {
    for (int i = std::ssize(initial); i < op.output_count() && i + 1 < std::ssize(body.outputs);
         ++i) {
      if (op.Wants(i)) scanned_.push_back(i - initial.size());
    }
  }

  // Returns the Loop's outputs.
  std::vector<Item> Run() {
    const std::optional<int64_t> most_trips = op_.walk().most_trips();
    const int64_t most_open = std::min(most_trips.value_or(kMostOpenTrips), kMostOpenTrips);
    for (Expr live = Live(); !IsAll(live, 0); live = Live()) {
      if (!live.IsConstant()) {
        if (open_trips_ == 0 && most_trips && TrySubprogram(live, *most_trips)) return AllOutputs();
        if (!most_trips && open_trips_ == kRaggedTripsToAnalyse && HasRaggedResult()) break;
        if (!IsBounded() && open_trips_ == most_open) {
          RequireEnd(op_, live, trips_);
          break;
        }
        ++open_trips_;
      }
      Trip(live);
      if (trips_ == 0) first_results_ = results_;
      CheckTrips(++trips_);
    }
    if (trips_ == 0 && !scanned_.empty()) Trip(Boolean(op_, false));
    for (const size_t i : scanned_) {
      const Expr rows = collector_.Stacked(i, trips_);
      scan_outputs_.push_back(ragged() ? Item(Ragged{.padded = rows, .length = length_}) : rows);
    }
    return AllOutputs();
  }

  int64_t trips() const { return trips_; }
  bool ragged() const { return open_trips_ > 0; }
  const std::vector<Item>& first_results() const { return first_results_; }
  const std::vector<Item>& results() const { return results_; }

 private:
  // Exporters write the largest integer for "no limit".
  bool IsBounded() const {
    return limit_ && limit_->IsConstant() && IsAll(LessOrEqual(*limit_, kMaxTrips), 1);
  }

  bool HasRaggedResult() const {
    return !scanned_.empty() || std::ranges::any_of(results_, [](const Item& item) {
      return std::holds_alternative<Ragged>(item);
    });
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
    if (!scanned_.empty()) length_ = Where(live, trips_ + 1, length_);
    wanted_ = And(wanted_, ragged() ? AsTensor(next[0]).Reshape({}) : Decide(AsTensor(next[0])));
  }

  bool TrySubprogram(const Expr& live, int64_t most_trips) {
    LoopSoFar loop{.trips = trips_, .live = live, .variables = values_};
    for (const size_t i : scanned_) {
      loop.scanned.push_back(body_.outputs[1 + values_.size() + i]);
      loop.rows.push_back(collector_.rows(i));
    }
    const int64_t bound =
        IsBounded() ? limit_->Cast(DataType::kInt64).ints()[0] : std::max(most_trips, trips_ + 1);
    const auto results = RunOpenLoop(op_, loop, limit_, bound, IsBounded());
    if (!results) return false;
    results_.assign(results->begin(), results->begin() + std::ssize(values_));
    scan_outputs_.assign(results->begin() + std::ssize(values_), results->end());
    return true;
  }

  std::vector<Item> AllOutputs() const {
    std::vector<Item> outputs = results_;
    for (size_t i = 0; i < scanned_.size(); ++i) {
      outputs.resize(results_.size() + scanned_[i] + 1, scan_outputs_[i]);
    }
    return outputs;
  }

  const Op& op_;
  const Body& body_;
  std::vector<Item> values_;
  std::vector<Item> first_results_;
  std::vector<Item> results_;
  Collector collector_;
  // The scan outputs that are wanted.
  std::vector<size_t> scanned_;
  std::vector<Item> scan_outputs_;
  const std::optional<Expr> limit_;
  Expr wanted_;
  // The trips that have run.
  Expr length_;
  int64_t trips_ = 0;
  // Those among `trips_` that a stream's data decides.
  int64_t open_trips_ = 0;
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
  std::vector<Item> outputs = loop.Run();
  sites.Suspend(loop.first_results(), loop.results(), loop.trips(), loop.ragged());
  return Outputs(std::move(outputs));
}

}  // namespace runnel

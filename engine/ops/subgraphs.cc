#include "engine/ops/subgraphs.h"

#include "engine/ops/walk.h"

namespace runnel {
namespace {

// A Loop finds its place in the chunk by counting, and so must count from the start each time.
bool IsCounter(const Expr& value) {
  return value.IsConstant() && value.size() == 1 && !IsFloat(value.type());
}

}  // namespace

int64_t CheckTrips(int64_t trips) {
  if (trips > kMaxTrips) {
    throw LimitError(absl::StrCat("it runs more than ", kMaxTrips, " trips; send shorter chunks"));
  }
  return trips;
}

Expr Boolean(const Op& op, bool value) { return op.Wrap(Value::Scalar(value, DataType::kBool)); }

Expr Decide(const Expr& value) {
  value.builder().AskFor(value);
  return value.Reshape({});
}

Item Select(const Expr& condition, const Item& yes, const Item& no) {
  if (condition.IsConstant()) return IsAll(condition, 0) ? no : yes;
  const Expr& a = AsTensor(yes);
  const Expr& b = AsTensor(no);
  if (a.shape() != b.shape()) {
    Refuse("a stream's data decides between shapes ", ShapeText(a.shape()), " and ",
           ShapeText(b.shape()), "; shapes must follow from the shapes of the inputs");
  }
  return Where(condition, a, b);
}

std::vector<Item> CallWhile(const Op& op, const Expr& live, const Body& body,
                            std::vector<Item> arguments, const std::vector<ValueId>& values) {
  op.builder().PushCondition(live);
  std::vector<Item> results = op.walk().Call(body, std::move(arguments), values);
  op.builder().PopCondition();
  return results;
}

LoopSites::LoopSites(const Op& op, std::span<const ValueId> inputs,
                     std::span<const ValueId> outputs, bool reverse, std::vector<Item>& variables)
    : builder_(op.builder()) {
  for (size_t i = 0; i < variables.size(); ++i) {
    Expr* value = std::get_if<Expr>(&variables[i]);
    if (value == nullptr || inputs[i] == outputs[i]) continue;
    if (op.node().op == "Loop" && IsCounter(*value)) continue;
    *value = op.Wrap(builder_.Resume({.name = absl::StrCat("variable", i),
                                      .kind = Site::Kind::kLoop,
                                      .reverse = reverse,
                                      .initial = *value}));
    recorded_.push_back(i);
  }
}

void LoopSites::Suspend(const std::vector<Item>& first, const std::vector<Item>& last,
                        int64_t trips, bool ragged) const {
  for (auto i = recorded_.rbegin(); i != recorded_.rend(); ++i) {
    Site& site = builder_.Suspend(AsTensor(last[*i]));
    site.first = AsTensor(first[*i]);
    site.extent = trips;
    site.ragged = ragged;
  }
}

void Collector::Add(std::span<const Item> results) {
  for (size_t i = 0; i < rows_.size(); ++i) rows_[i].push_back(AsTensor(results[i]));
}

Expr Collector::Stacked(size_t output, int64_t trips, int64_t axis, bool reverse) const {
  const std::vector<Expr>& rows = rows_[output];
  const int place = rows[0].NewAxis(axis);
  return Stack(reverse ? std::vector(rows.rbegin(), rows.rend()) : rows, place)
      .Slice(place, 0, trips);
}

}  // namespace runnel

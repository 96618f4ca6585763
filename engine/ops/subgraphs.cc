#include "engine/ops/subgraphs.h"

#include "engine/algebra/arithmetic.h"
#include "engine/ops/ragged.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

// A Loop finds its place in the chunk by counting, and so must count from the start each time.
bool IsCounter(const Expr& value) {
  return value.IsConstant() && value.size() == 1 && !IsFloat(value.type());
}

const Expr& Padded(const Item& item) {
  const auto* ragged = std::get_if<Ragged>(&item);
  return ragged != nullptr ? ragged->padded : AsTensor(item);
}

}  // namespace

int64_t CheckTrips(int64_t trips) {
  if (trips > kMaxTrips) {
    throw LimitError(absl::StrCat("it runs more than ", kMaxTrips, " trips; send shorter chunks"));
  }
  return trips;
}

void RequireEnd(const Op& op, const Expr& goes_on, int64_t trips) {
  Require(op.builder(), Not(goes_on), absl::StrCat("it ran past the limit of ", trips, " trips"));
}

Expr Boolean(const Op& op, bool value) { return op.Wrap(Value::Scalar(value, DataType::kBool)); }

Expr Decide(const Expr& value) {
  value.builder().AskFor(value);
  return value.Reshape({});
}

Item Select(const Expr& condition, const Item& yes, const Item& no) {
  if (condition.IsConstant()) return IsAll(condition, 0) ? no : yes;
  const auto* first = std::get_if<Sequence>(&yes);
  const auto* second = std::get_if<Sequence>(&no);
  if (first != nullptr && second != nullptr && first->size() == second->size()) {
    Sequence selected;
    for (size_t i = 0; i < first->size(); ++i) {
      selected.push_back(AsTensor(Select(condition, (*first)[i], (*second)[i])));
    }
    return selected;
  }
  const auto* a = std::get_if<Expr>(&yes);
  const auto* b = std::get_if<Expr>(&no);
  if (a != nullptr && b != nullptr && a->shape() == b->shape()) {
    const bool is_same = !a->IsConstant() && !b->IsConstant() && a->slots() == b->slots();
    return is_same ? *a : Where(condition, *a, *b);
  }
  if (std::optional<Ragged> ragged = SelectRagged(condition, yes, no)) return *std::move(ragged);
  Refuse("a stream's data decides between shapes",
         a != nullptr && b != nullptr
             ? absl::StrCat(" ", ShapeText(a->shape()), " and ", ShapeText(b->shape()))
             : "",
         "; it may decide only the length of one axis");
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
    Site& site = builder_.Suspend(Padded(last[*i]));
    site.first = Padded(first[*i]);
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

#include "engine/ops/subprogram.h"

#include <algorithm>

#include "engine/ops/walk.h"
#include "engine/overloaded.h"

namespace runnel {
namespace {

// Rough counts of cycles.
constexpr int64_t kCyclesToEnter = 250;
constexpr int64_t kCyclesToStartAStep = 10;
constexpr int64_t kTermsInACycle = 16;

int64_t TermsOf(const Operation& operation) {
  const int64_t results = operation.outputs[0].size();
  return std::visit(
      Overloaded{[](const Input&) { return int64_t{0}; }, [](const Literal&) { return int64_t{0}; },
                 [&](const Reduce& reduce) { return results * std::ssize(reduce.a.columns); },
                 [&](const Product& product) { return results * product.weights.rows; },
                 [&](const DataProduct& product) { return results * product.k; },
                 [&](const Recurrence& layer) {
                   return results * layer.cell.gates() * (layer.width + layer.hidden);
                 },
                 [](const TopK& top) { return top.x.size() * kTermsInACycle; },
                 [&](const auto&) { return 2 * results; }},
      operation.primitive);
}

std::string VariableName(size_t index) { return absl::StrCat("variable", index); }

// Puts the variables first, in order, and leaves the captured inputs in theirs.
void OrderInputs(Program& body) {
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    const auto input = std::ranges::find(body.inputs, VariableName(i), &Port::name);
    std::rotate(body.inputs.begin() + static_cast<int64_t>(i), input, input + 1);
  }
}

}  // namespace

Expr Subprogram::Variables::Get(size_t index, const Value& like) {
  if (!known_.contains(index)) {
    known_.emplace(
        index, Expr(builder_, builder_.AddInput(VariableName(index), like.type(), like.shape())));
  }
  return known_.at(index);
}

std::optional<Subprogram> Subprogram::Try(const Op& op, const Lower& lower) {
  Builder& outer = op.builder();
  Builder builder = outer.ForSubprogram();
  Subprogram subprogram;
  try {
    const Walk::Scope scope(op.walk(), builder, subprogram.captured_);
    Variables variables(builder);
    const std::vector<Expr> next = lower(variables);
    for (size_t i = 0; i < next.size(); ++i) {
      const Expr variable = variables.Get(i, next[i]);
      CheckShapeIs("a variable's next value", next[i], variable.shape());
      builder.AddOutput(VariableName(i), next[i].Cast(variable.type()));
    }
  } catch (const LimitError&) {
    throw;
  } catch (const ModelError&) {
    return std::nullopt;
  }
  outer.SpendAsMuchAs(builder);
  Program body = std::move(builder).Finish();
  OrderInputs(body);
  subprogram.body_ = std::make_shared<const Program>(std::move(body));
  return subprogram;
}

bool Subprogram::IsWorthSkipping() const {
  int64_t cycles = 0;
  for (const Operation& operation : body_->operations) {
    if (std::holds_alternative<While>(operation.primitive)) return true;
    const int64_t terms = TermsOf(operation);
    cycles += terms > 0 ? kCyclesToStartAStep + terms / kTermsInACycle : 0;
  }
  // What it reads and writes is copied, whether it runs or not.
  for (const Port& input : body_->inputs) cycles -= 2 * input.slots.size() / kTermsInACycle;
  return cycles > kCyclesToEnter;
}

std::vector<Expr> Subprogram::Run(std::vector<Expr> initial, int64_t most_trips) const {
  Builder& builder = initial[0].builder();
  for (const Value& live : builder.conditions()) {
    initial[0] = And(initial[0], Expr(builder, live).Reshape({}));
  }
  While loop{.body = body_, .most_trips = most_trips};
  std::vector<int64_t> sizes;
  std::vector<DataType> types;
  for (size_t i = 0; i < initial.size(); ++i) {
    const Port& variable = body_->outputs[i];
    loop.initial.push_back(builder.SlotsOf(initial[i].Cast(variable.type)));
    sizes.push_back(initial[i].size());
    types.push_back(variable.type);
  }
  for (const Expr& value : captured_) loop.initial.push_back(value.slots());
  const std::vector<Slots> outputs = builder.Emit(std::move(loop), sizes, types);
  for (size_t i = 0; i < initial.size(); ++i) {
    initial[i] = Expr(builder, Value(types[i], initial[i].shape(), outputs[i]));
  }
  return initial;
}

Expr ZerosFor(const Op& op, const Port& port) {
  return op.Wrap(Value::Scalar(0, port.type)).Expand(port.shape);
}

}  // namespace runnel

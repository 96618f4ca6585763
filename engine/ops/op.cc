#include "engine/ops/op.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "engine/graph/limits.h"
#include "engine/ops/walk.h"
#include "engine/wording.h"

namespace runnel {
namespace {

void RefuseRagged(const Item& item) {
  if (!std::holds_alternative<Ragged>(item)) return;
  Refuse(
      "a stream's data decides the length of an input, which this operator cannot take; return "
      "that value from the model, and go on with it outside");
}

}  // namespace

const Expr& AsTensor(const Item& item) {
  RefuseRagged(item);
  if (!std::holds_alternative<Expr>(item)) Refuse("found a sequence; expected a tensor");
  return std::get<Expr>(item);
}

const Sequence& AsSequence(const Item& item) {
  RefuseRagged(item);
  if (!std::holds_alternative<Sequence>(item)) Refuse("found a tensor; expected a sequence");
  return std::get<Sequence>(item);
}

Builder& Op::builder() const { return walk_.builder(); }

bool Op::Wants(int output) const {
  return output < output_count() && walk_.UseOf(node_.outputs[output]) != Walk::Use::kNone;
}

Item Op::InputItem(int index) const {
  if (!Has(index)) Refuse("input ", index, " is missing");
  return walk_.Get(node_.inputs[index]);
}

Expr Op::Input(int index, int rank) const {
  Expr input = Input(index);
  if (input.rank() != rank) {
    Refuse("input ", index, " has shape ", ShapeText(input.shape()), "; expected rank ", rank);
  }
  return input;
}

std::optional<Expr> Op::OptionalInput(int index) const {
  return Has(index) ? std::optional(Input(index)) : std::nullopt;
}

std::vector<Expr> Op::Inputs() const {
  std::vector<Expr> inputs = {Input(0)};
  for (int i = 1; i < input_count(); ++i) inputs.push_back(Input(i));
  return inputs;
}

Expr Op::Known(int index) const {
  Expr input = Input(index);
  if (input.IsConstant()) return input;
  if (input.size() == 0) {
    return Wrap(IsFloat(input.type()) ? Value::Floats(input.shape(), {}, input.type())
                                      : Value::Ints(input.shape(), {}, input.type()));
  }
  builder().AskFor(input);
  Refuse("input ", index, " decides a shape, so it must not depend on a stream's data; ",
         "export it as a constant, or pin the input that it comes from with ",
         Mention(setting::kPinned));
}

int64_t Op::KnownInt(int index) const {
  const Expr input = Known(index).Cast(DataType::kInt64);
  if (input.size() != 1) {
    Refuse("input ", index, " has shape ", ShapeText(input.shape()), "; expected one number");
  }
  return input.ints()[0];
}

std::optional<std::vector<int64_t>> Op::IntsFrom(std::string_view attribute, int index) const {
  if (const auto* values = Find<std::vector<int64_t>>(attribute)) return *values;
  return Has(index) ? std::optional(KnownInts(index)) : std::nullopt;
}

int64_t Op::Int(std::string_view name, std::optional<int64_t> otherwise) const {
  return Get<int64_t>(name, otherwise);
}

bool Op::Flag(std::string_view name, bool otherwise) const { return Int(name, otherwise) != 0; }

float Op::Float(std::string_view name, float otherwise) const {
  return Get<float>(name, otherwise);
}

std::vector<int64_t> Op::Ints(std::string_view name, std::vector<int64_t> otherwise) const {
  return Get<std::vector<int64_t>>(name, std::move(otherwise));
}

std::vector<int64_t> Op::IntForEach(std::string_view name, size_t count, int64_t otherwise) const {
  std::vector<int64_t> values = Ints(name);
  if (values.empty()) values.assign(count, otherwise);
  if (values.size() != count) {
    RefuseAttribute(name, absl::StrCat("has ", values.size(), " entries; expected ", count));
  }
  return values;
}

std::vector<float> Op::Floats(std::string_view name) const {
  return Get<std::vector<float>>(name, std::vector<float>());
}

std::string_view Op::Choice(std::string_view name,
                            std::initializer_list<std::string_view> choices) const {
  const auto* value = Find<std::string>(name);
  if (value == nullptr || value->empty()) return *choices.begin();
  const auto* choice = std::find(choices.begin(), choices.end(), *value);
  if (choice == choices.end()) {
    const std::vector<std::string> names(choices.begin(), choices.end());
    RefuseAttribute(name, "is '" + *value + "'; expected one of " + absl::StrJoin(names, ", "));
  }
  return *choice;
}

DataType Op::Type(std::string_view name, DataType otherwise) const {
  const int64_t code = Int(name, 0);
  return code == 0 ? otherwise : TypeFromCode(code);
}

const Body& Op::Subgraph(std::string_view name) const { return *Get<std::shared_ptr<Body>>(name); }

void Op::RefuseAttribute(std::string_view name, std::string_view problem) {
  Refuse("attribute '", std::string(name), "' ", std::string(problem));
}

int64_t CheckRange(std::string_view what, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most) {
    Refuse(std::string(what), " is ", value, "; expected ", least, " to ", most);
  }
  return value;
}

Axes CheckAxes(Axes axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    if (axis < -rank || axis >= rank) Refuse("there is no axis ", axis, " at rank ", rank);
    if (axis < 0) axis += rank;
    if (seen[axis]) Refuse("axis ", axis, " is named twice");
    seen[axis] = true;
  }
  return axes;
}

void CheckShapeIs(std::string_view what, const Value& value, const Shape& expected) {
  if (value.shape() != expected) {
    Refuse(std::string(what), " has shape ", ShapeText(value.shape()), "; expected ",
           ShapeText(expected));
  }
}

}  // namespace runnel

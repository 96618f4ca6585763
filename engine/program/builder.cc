#include "engine/program/builder.h"

#include <algorithm>
#include <bit>

#include "engine/supervisor.h"

namespace runnel {
namespace {

// Keeps slots, and offsets into any tensor, within 31 bits.
constexpr int64_t kMaxSlots = int64_t{1} << 30;
constexpr size_t kMaxRank = 32;
// What an operation costs the compiler beyond its elements.
constexpr int64_t kOperationBytes = 2048;

bool IsUniform(const std::vector<float>& values) {
  const auto first = std::bit_cast<uint32_t>(values[0]);
  return std::ranges::all_of(values, [&](float v) { return std::bit_cast<uint32_t>(v) == first; });
}

}  // namespace

Builder::Builder(int64_t memory_bytes, std::set<std::string> carried)
    : memory_bytes_(memory_bytes), carried_(std::move(carried)) {
  SlotsOf(Value::Scalar(0));  // kZeroSlot
}

Builder::Builder(int64_t memory_bytes, Program program)
    : program_(std::move(program)),
      memory_bytes_(memory_bytes),
      next_slot_(static_cast<Slot>(program_.blocks.back().first + program_.blocks.back().size)) {}

Builder Builder::ForSubprogram() const {
  Builder inner(memory_bytes_ - spent_bytes_, carried_);
  inner.node_ = node_;
  inner.is_subprogram_ = true;
  return inner;
}

Value Builder::AddInput(std::string name, DataType type, Shape shape, bool may_decide) {
  Value value = Emit(Input{}, type, shape);
  if (may_decide) deciding_inputs_.insert(name);
  program_.inputs.push_back({std::move(name), type, std::move(shape), value.slots()});
  return value;
}

void Builder::AddOutput(std::string name, const Value& value) {
  program_.outputs.push_back({std::move(name), value.type(), value.shape(), SlotsOf(value)});
}

void Builder::AddOutput(std::string name, const Value& padded, int axis, const Value& length) {
  AddOutput(std::move(name), padded);
  program_.outputs.back().length_axis = axis;
  program_.outputs.back().length = SlotsOf(length);
}

void Builder::AskFor(const Value& value) const {
  if (value.IsConstant() || deciding_inputs_.empty()) return;
  std::vector<int> pending = program_.BlocksOf(value.slots());
  std::set<int> seen;
  ValuesNeeded needed;
  while (!pending.empty()) {
    const int index = program_.blocks[pending.back()].operation;
    pending.pop_back();
    if (!seen.insert(index).second) continue;
    const Operation& operation = program_.operations[index];
    if (std::holds_alternative<Input>(operation.primitive)) {
      const auto port = std::ranges::find(program_.inputs, operation.outputs[0], &Port::slots);
      if (!deciding_inputs_.contains(port->name)) return;
      needed.inputs.push_back(port->name);
    }
    for (const Slots* operand : Operands(operation.primitive)) {
      std::ranges::copy(program_.BlocksOf(*operand), std::back_inserter(pending));
    }
  }
  if (!needed.inputs.empty()) throw ValuesNeeded(std::move(needed));
}

Value Builder::Resume(Site site) {
  site.node = node_;
  site.name = absl::StrCat(node_, "/", site.name);
  if (const auto twin = carried_.lower_bound(site.name);
      is_subprogram_ && twin != carried_.end() && twin->starts_with(site.name)) {
    Refuse("a subprogram cannot hold a stream's state");
  }
  if (const int earlier = site_counts_[site.name]++; earlier > 0) {
    absl::StrAppend(&site.name, "#", earlier);
  }
  Value start = site.initial;
  if (carried_.contains(site.name)) start = AddInput(site.name, start.type(), start.shape());
  open_sites_.push_back(program_.sites.size());
  program_.sites.push_back(std::move(site));
  return start;
}

Site& Builder::Suspend(const Value& last) {
  Site& site = program_.sites[open_sites_.back()];
  open_sites_.pop_back();
  site.last = last;
  if (carried_.contains(site.name)) AddOutput(site.name, last);
  return site;
}

Site* Builder::SuspendByName(const std::string& name, const Value& last, bool keep) {
  const std::string whole = absl::StrCat(node_, "/", name);
  const auto open = std::ranges::find_if(
      open_sites_, [&](size_t index) { return program_.sites[index].name == whole; });
  if (open == open_sites_.end()) return nullptr;
  std::rotate(open, open + 1, open_sites_.end());
  if (keep) return &Suspend(last);
  const size_t dropped = open_sites_.back();
  open_sites_.pop_back();
  program_.sites.erase(program_.sites.begin() + static_cast<int64_t>(dropped));
  for (size_t& index : open_sites_) index -= index > dropped ? 1 : 0;
  return nullptr;
}

void Builder::NoteTrailingPad(int64_t length) {
  program_.longest_trailing_pad = std::max(program_.longest_trailing_pad, length);
}

void Builder::AddCheck(Slot ok, std::string_view message) {
  program_.checks.push_back({ok, "node '" + node_ + "': " + std::string(message)});
}

void Builder::Spend(int64_t bytes) {
  StopIfAsked();
  spent_bytes_ += bytes;
  if (spent_bytes_ > memory_bytes_) {
    throw LimitError(
        absl::StrCat("compiling for these shapes takes more than the model's limit of ",
                     memory_bytes_, " bytes; use shorter chunks or raise the limit"));
  }
}

int64_t Builder::Reserve(const Shape& shape) { return Reserve(shape, sizeof(float)); }

void Builder::ReserveStrided(const Shape& shape) { Reserve(shape, 1); }

int64_t Builder::Reserve(const Shape& shape, int64_t bytes_each) {
  if (shape.size() > kMaxRank) {
    throw LimitError(absl::StrCat("a tensor has ", shape.size(), " axes; the limit is ", kMaxRank));
  }
  // The other axes of an empty tensor still get looped over and multiplied.
  Shape filled;
  for (const int64_t size : shape) {
    if (size < 0) Refuse("a tensor cannot have shape ", ShapeText(shape));
    filled.push_back(std::max<int64_t>(size, 1));
  }
  if (ElementCount(filled) > kMaxSlots) {
    throw LimitError(absl::StrCat("a tensor of shape ", ShapeText(shape), " is past the limit of ",
                                  kMaxSlots, " elements"));
  }
  Spend(ElementCount(filled) * bytes_each);
  return ElementCount(shape);
}

Slots Builder::SlotsOf(const Value& value) {
  if (!value.IsConstant()) return value.slots();
  if (value.size() == 0) return {};
  if (!value.IsExactInFloat()) return AddExactLiteral(value);
  const SharedFloats values = value.AsFloats();
  if (const auto known = literals_.find(values.get()); known != literals_.end()) {
    return known->second;
  }
  if (!IsUniform(*values)) return literals_[values.get()] = AddLiteral(values);
  Slots& scalar = scalar_literals_[std::bit_cast<uint32_t>(values->front())];
  if (scalar.empty()) scalar = AddLiteral(Value::Scalar(values->front()).AsFloats());
  return Slots::Repeat(scalar[0], value.size());
}

Slots Builder::AddLiteral(const SharedFloats& values) {
  Slots slots = Emit(Literal{values}, {std::ssize(*values)})[0];
  program_.blocks.back().values = values;
  return slots;
}

Slots Builder::AddExactLiteral(const Value& value) {
  const Literal literal{value.AsFloats(),
                        std::make_shared<const std::vector<Datum>>(value.AsData(value.type()))};
  Slots slots = Emit(literal, value.type(), value.shape()).slots();
  program_.blocks.back().values = literal.values;
  program_.blocks.back().exact = literal.exact;
  return slots;
}

std::vector<Slots> Builder::Emit(Primitive primitive, const std::vector<int64_t>& sizes,
                                 const std::vector<DataType>& types) {
  Spend(kOperationBytes);
  std::vector<Slots> outputs;
  for (const int64_t size : sizes) {
    if (Reserve({size}) + next_slot_ > kMaxSlots) {
      throw LimitError(absl::StrCat("one chunk computes more than ", kMaxSlots, " values"));
    }
    outputs.push_back(Slots::Range(next_slot_, size));
    if (size == 0) continue;
    program_.blocks.push_back({next_slot_, size, static_cast<int>(program_.operations.size())});
    if (!types.empty()) program_.blocks.back().type = HeldAs(types[outputs.size() - 1]);
    next_slot_ += static_cast<Slot>(size);
  }
  program_.operations.push_back({std::move(primitive), outputs, node_});
  return outputs;
}

Value Builder::Emit(Primitive primitive, DataType type, Shape shape) {
  const Slots slots =
      Emit(std::move(primitive), std::vector{ElementCount(shape)}, std::vector{type})[0];
  return {type, std::move(shape), slots};
}

}  // namespace runnel

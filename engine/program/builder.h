// Collects a Program. Operators reach it through movement.h, arithmetic.h, products.h, fourier.h
// and recurrence.h, which check shapes, throw ModelError, and fold whatever is constant.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/error.h"
#include "engine/program/program.h"

namespace runnel {

class Builder {
 public:
  // The sites named in `carried` start from state.
  explicit Builder(int64_t memory_bytes, std::set<std::string> carried = {});

  // Goes on with a program, for a pass that adds to it.
  Builder(int64_t memory_bytes, Program program);

  // For the body of a While. It has the memory that this one has left, and refuses a carried site.
  Builder ForSubprogram() const;
  void SpendAsMuchAs(const Builder& other) { Spend(other.spent_bytes_); }

  const Program& program() const { return program_; }

  // Names the node that what follows belongs to.
  void SetNode(std::string node) { node_ = std::move(node); }
  const std::string& node() const { return node_; }

  // With `may_decide`, a shape or a branch that hangs on this input asks for its value.
  Value AddInput(std::string name, DataType type, Shape shape, bool may_decide = false);
  void AddOutput(std::string name, const Value& value);
  void AddOutput(std::string name, const Value& padded, int axis, const Value& length);
  Program Finish() && { return std::move(program_); }

  // Throws ValuesNeeded if `value` is not constant yet, and would be given the values of inputs
  // that may decide.
  void AskFor(const Value& value) const;

  // Records a site, whose `name` is put after the node's, and returns the value to start from.
  // Each call is answered by one call of Suspend, innermost first.
  Value Resume(Site site);
  // Returns the site, valid until the next Resume, for a loop that learns its extent as it goes.
  Site& Suspend(const Value& last);
  // For the node's site of this `name`, whatever was resumed since. Null if there is none, or if it
  // is not to be kept.
  Site* SuspendByName(const std::string& name, const Value& last, bool keep);
  void NoteTrailingPad(int64_t length);
  void NoteCap(Cap cap) { program_.caps[node_] = cap; }

  // Checks made while `live`, a scalar, is zero cannot fail: they are in a branch not taken.
  void PushCondition(const Value& live) { conditions_.push_back(live); }
  void PopCondition() { conditions_.pop_back(); }
  const std::vector<Value>& conditions() const { return conditions_; }
  void AddCheck(Slot ok, std::string_view message);

  // Counts a tensor of `shape` against the memory limit, and returns its number of elements.
  // Call it before allocating anything whose size comes from the model.
  int64_t Reserve(const Shape& shape);
  // The same for slots that are held as strides or as a join, which cost less: a plan's tables have
  // an entry for each vector of them.
  void ReserveStrided(const Shape& shape);
  // A constant becomes a literal.
  Slots SlotsOf(const Value& value);
  // Returns new slots for outputs of these sizes, held as `types` are, or else as float32.
  std::vector<Slots> Emit(Primitive primitive, const std::vector<int64_t>& sizes,
                          const std::vector<DataType>& types = {});
  Value Emit(Primitive primitive, DataType type, Shape shape);

 private:
  Slots AddLiteral(const SharedFloats& values);
  Slots AddExactLiteral(const Value& value);
  int64_t Reserve(const Shape& shape, int64_t bytes_each);
  void Spend(int64_t bytes);

  Program program_;
  int64_t memory_bytes_;
  int64_t spent_bytes_ = 0;
  Slot next_slot_ = 0;
  std::string node_;
  std::set<std::string> carried_;
  bool is_subprogram_ = false;
  std::set<std::string> deciding_inputs_;
  std::map<std::string, int> site_counts_;
  std::vector<size_t> open_sites_;
  std::vector<Value> conditions_;
  std::map<const void*, Slots> literals_;
  std::map<uint32_t, Slots> scalar_literals_;
};

}  // namespace runnel

// One node as its lowering function sees it: inputs, attributes and the walk around it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/ops/expr.h"

namespace runnel {

class Walk;

// A sequence's length is known while compiling.
using Sequence = std::vector<Expr>;

// A tensor, or a sequence, whose length a stream's data decides. See ragged.h.
struct Ragged {
  // Only the first `length` along `axis` count. A sequence's tensors lie along axis 0.
  Expr padded;
  int axis = 0;
  // An int64 scalar.
  Expr length;
  bool is_sequence = false;
  // A loop has made room for all that it may append, so `padded` must not grow.
  bool has_its_room = false;
  // The sequence that this one was appended to.
  std::shared_ptr<const Ragged> before;

  int64_t capacity() const { return padded.dim(axis); }
};

using Item = std::variant<Expr, Sequence, Ragged>;

// Both throw ModelError for another kind.
const Expr& AsTensor(const Item& item);
const Sequence& AsSequence(const Item& item);

// A node's outputs, in order. Trailing ones that nothing uses may be left out.
struct Outputs {
  Outputs(Expr only) : items{std::move(only)} {}  // NOLINT(google-explicit-constructor)
  Outputs(std::initializer_list<Item> all) : items(all) {}
  explicit Outputs(std::vector<Item> all) : items(std::move(all)) {}

  std::vector<Item> items;
};

// Every accessor throws ModelError for what is missing or of the wrong kind.
class Op {
 public:
  Op(Walk& walk, const Node& node) : walk_(walk), node_(node) {}

  Walk& walk() const { return walk_; }
  Builder& builder() const;
  const Node& node() const { return node_; }
  int opset() const { return node_.opset; }
  Expr Wrap(Value value) const { return {builder(), std::move(value)}; }

  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool Has(int input) const { return input < input_count() && node_.inputs[input] != kNoValue; }
  bool Wants(int output) const;

  Item InputItem(int index) const;
  Expr Input(int index) const { return AsTensor(InputItem(index)); }
  // Also checks the rank.
  Expr Input(int index, int rank) const;
  std::optional<Expr> OptionalInput(int index) const;
  std::vector<Expr> Inputs() const;

  // An input that decides a shape, and so must be constant.
  Expr Known(int index) const;
  std::vector<int64_t> KnownInts(int index) const { return Known(index).ints(); }
  int64_t KnownInt(int index) const;
  // What older opsets give as an attribute and newer ones as an input.
  std::optional<std::vector<int64_t>> IntsFrom(std::string_view attribute, int index) const;

  template <class T>
  const T* Find(std::string_view name) const {
    const auto attribute = node_.attributes.find(name);
    if (attribute == node_.attributes.end()) return nullptr;
    const T* value = std::get_if<T>(&attribute->second);
    if (value == nullptr) RefuseAttribute(name, "is of the wrong kind");
    return value;
  }
  template <class T>
  T Get(std::string_view name, std::optional<T> otherwise = std::nullopt) const {
    if (const T* value = Find<T>(name)) return *value;
    if (!otherwise) RefuseAttribute(name, "is missing");
    return *std::move(otherwise);
  }
  int64_t Int(std::string_view name, std::optional<int64_t> otherwise = std::nullopt) const;
  bool Flag(std::string_view name, bool otherwise = false) const;
  float Float(std::string_view name, float otherwise) const;
  std::vector<int64_t> Ints(std::string_view name, std::vector<int64_t> otherwise = {}) const;
  // One for each of `count` things, and all `otherwise` if the node gives none.
  std::vector<int64_t> IntForEach(std::string_view name, size_t count, int64_t otherwise) const;
  // Empty if missing.
  std::vector<float> Floats(std::string_view name) const;
  // A string attribute that must be one of `choices`. The first is the default.
  std::string_view Choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  DataType Type(std::string_view name, DataType otherwise) const;
  const Body& Subgraph(std::string_view name) const;

 private:
  [[noreturn]] static void RefuseAttribute(std::string_view name, std::string_view problem);

  Walk& walk_;
  const Node& node_;
};

using Lowering = Outputs(const Op& op);

// Checks a size, stride or count from the file, so that arithmetic on it cannot overflow.
int64_t CheckRange(std::string_view what, int64_t value, int64_t least, int64_t most = INT32_MAX);
// Counts negative axes from `rank`, and refuses any that is repeated or out of range.
Axes CheckAxes(Axes axes, int64_t rank);
void CheckShapeIs(std::string_view what, const Value& value, const Shape& expected);

}  // namespace runnel

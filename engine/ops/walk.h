// Takes a graph's nodes through their lowering functions, and holds the values between them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/ops/op.h"
#include "engine/ops/purpose.h"
#include "engine/ops/random_source.h"

namespace runnel {

// For one thread. The graph and the builder must outlive it.
class Walk {
 public:
  // How the nodes that will run read a value.
  enum class Use : uint8_t { kNone, kCastToFloat, kAsItIs };

  // While it lives, nodes are lowered into `builder`. Each outer value that they read becomes an
  // input there, and is added to `captured`.
  class Scope {
   public:
    Scope(Walk& walk, Builder& builder, std::vector<Expr>& captured);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    friend class Walk;

    Walk& walk_;
    Builder& builder_;
    std::vector<Expr>& captured_;
    // What stands for each of those.
    std::vector<Value> inputs_;
    const Node* caller_;
  };

  // See Bindings for the last two.
  Walk(const Graph& graph, Builder& builder, Purpose purpose = Purpose::kAsFile,
       std::optional<int64_t> most_trips = std::nullopt);

  Builder& builder() const { return BuilderAt(scopes_.size()); }
  std::optional<int64_t> most_trips() const { return most_trips_; }
  Exporter exporter() const { return graph_.exporter; }
  Purpose purpose() const { return purpose_; }
  // Throws ModelError in a scope.
  RandomSource& random();
  // The node being lowered; after an exception, the innermost one that threw.
  const Node* current() const { return current_; }

  // Grows with each node that is lowered.
  int64_t work() const { return work_; }

  Item Get(ValueId id) const;
  // `item`, which may be of an outer scope, as this one sees it.
  Item Import(Item item) const;
  void Set(ValueId id, Item item) { items_[id] = std::move(item); }
  // Null for an input or a weight.
  const Node* ProducerOf(ValueId id) const { return producers_[id]; }
  bool IsWeight(ValueId id) const { return graph_.constants[id].has_value(); }
  Use UseOf(ValueId id) const { return id == kNoValue ? Use::kNone : uses_[id]; }

  // A branch that proved too small for a subprogram once is not tried again.
  bool MayTrySubprogram(const Body& body) const { return most_trips_ && !small_.contains(&body); }
  void NoteSmall(const Body& body) { small_.insert(&body); }

  // Lowers the nodes of `body` that `values` need.
  void Compute(const Body& body, const std::vector<ValueId>& values);
  // Lowers one node whose inputs are at hand, with all of its outputs.
  void ComputeAll(const Node& node);
  // Binds a subgraph's inputs and returns `values`. Each call lowers it anew.
  std::vector<Item> Call(const Body& body, std::vector<Item> arguments,
                         const std::vector<ValueId>& values);

 private:
  const std::vector<const Node*>& NodesToLower(const Body& body,
                                               const std::vector<ValueId>& values);
  Builder& BuilderAt(size_t depth) const {
    return depth == 0 ? builder_ : scopes_[depth - 1]->builder_;
  }
  Expr ImportAt(const Expr& x, size_t depth) const;
  void NoteUse(ValueId id, Use use);
  void CountWork(int64_t steps);
  void LowerNode(const Node& node);

  const Graph& graph_;
  Builder& builder_;
  const Purpose purpose_;
  const std::optional<int64_t> most_trips_;
  std::vector<Scope*> scopes_;
  std::set<const Body*> small_;
  RandomSource random_;
  std::vector<std::optional<Item>> items_;
  std::vector<const Node*> producers_;
  std::vector<Use> uses_;
  std::map<std::pair<const Body*, std::vector<ValueId>>, std::vector<const Node*>> nodes_to_lower_;
  const Node* current_ = nullptr;
  int64_t work_ = 0;
};

}  // namespace runnel

// What If, Scan and Loop share where they make no subprogram: loops are unrolled, and what hangs on
// a stream's data is computed either way and then selected.
#pragma once

#include <span>
#include <vector>

#include "engine/ops/op.h"

namespace runnel {

inline constexpr int64_t kMaxTrips = int64_t{1} << 16;

// Throws LimitError past kMaxTrips.
int64_t CheckTrips(int64_t trips);

// Fails the chunk if a loop `goes_on` after so many trips.
void RequireEnd(const Op& op, const Expr& goes_on, int64_t trips);

Expr Boolean(const Op& op, bool value);
// As a scalar, which is constant if the values of deciding inputs can make it so.
Expr Decide(const Expr& value);
Item Select(const Expr& condition, const Item& yes, const Item& no);

// Lowers `values` of a subgraph whose checks count only while `live`.
std::vector<Item> CallWhile(const Op& op, const Expr& live, const Body& body,
                            std::vector<Item> arguments, const std::vector<ValueId>& values);

// Records as sites those variables of a Scan or Loop that may be a stream's state.
class LoopSites {
 public:
  // `inputs` and `outputs` are the body's, from its first variable on. Replaces the `variables`
  // that are carried.
  LoopSites(const Op& op, std::span<const ValueId> inputs, std::span<const ValueId> outputs,
            bool reverse, std::vector<Item>& variables);

  // With the variables after the first trip, and after the last.
  void Suspend(const std::vector<Item>& first, const std::vector<Item>& last, int64_t trips,
               bool ragged) const;

 private:
  Builder& builder_;
  std::vector<size_t> recorded_;
};

// Gathers what each trip gives for the scan outputs.
class Collector {
 public:
  explicit Collector(size_t outputs) : rows_(outputs) {}

  size_t size() const { return rows_.size(); }
  const Sequence& rows(size_t output) const { return rows_[output]; }
  void Add(std::span<const Item> results);
  // With no trips, one must still have been added, for its shapes.
  Expr Stacked(size_t output, int64_t trips, int64_t axis = 0, bool reverse = false) const;

 private:
  std::vector<std::vector<Expr>> rows_;
};

}  // namespace runnel

#include "engine/ops/open_loop.h"

#include <algorithm>

#include "engine/algebra/arithmetic.h"
#include "engine/algebra/by_data.h"
#include "engine/algebra/movement.h"
#include "engine/ops/ragged.h"
#include "engine/ops/subgraphs.h"
#include "engine/ops/subprogram.h"
#include "engine/ops/walk.h"

namespace runnel {
namespace {

// A sequence has room for this many tensors from each trip, however many one trip might append.
constexpr int64_t kMostAppendedInATrip = 4;

// The subprogram's variables are whether it goes on, the trip's number, each tensor that the body
// changes, each sequence as its rows and its length, and the rows of each scan output.
class OpenLoop {
 public:
  OpenLoop(const Op& op, const LoopSoFar& loop, const std::optional<Expr>& limit, int64_t bound,
           bool is_bound)
      : op_(op),
        body_(op.Subgraph("body")),
        loop_(loop),
        limit_(limit),
        bound_(bound),
        is_bound_(is_bound),
        variables_(loop.variables),
        wanted_(body_.outputs.begin(), body_.outputs.begin() + 1 + std::ssize(variables_)) {
    wanted_.insert(wanted_.end(), loop.scanned.begin(), loop.scanned.end());
  }

  std::optional<std::vector<Item>> Run() {
    if (!MakeRoomInSequences()) return std::nullopt;
    std::vector<Expr> initial =
        Flattened(loop_.live, op_.Wrap(Value::Scalar(loop_.trips)), variables_);
    const std::optional<Subprogram> subprogram =
        Subprogram::Try(op_, [&](Subprogram::Variables& inner) { return Trip(inner, initial); });
    if (!subprogram) return std::nullopt;
    const size_t first_scanned = initial.size();
    for (const Sequence& rows : loop_.rows) {
      const Expr zeros = ZerosFor(op_, subprogram->results()[initial.size()]);
      initial.push_back(rows.empty()
                            ? zeros
                            : Concat({Stack(rows, 0), zeros.Slice(0, 0, bound_ - loop_.trips)}, 0));
    }
    const std::vector<Expr> last = subprogram->Run(std::move(initial), bound_ - loop_.trips);
    std::vector<Item> results = Gathered(last);
    for (const Expr& rows : std::span(last).subspan(first_scanned)) {
      results.emplace_back(Ragged{.padded = rows, .length = AsCount(last[1])});
    }
    return results;
  }

 private:
  // Trips are counted in float32, which the float kernels can add.
  static Expr AsCount(const Expr& trip) { return trip.With(Retype(trip, DataType::kInt64)); }

  bool Changes(size_t variable) const {
    return body_.inputs[2 + variable] != body_.outputs[1 + variable];
  }

  std::vector<Expr> Flattened(const Expr& live, const Expr& trip,
                              std::span<const Item> items) const {
    std::vector<Expr> flat = {live, trip};
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (!Changes(i)) continue;
      if (std::holds_alternative<Expr>(variables_[i])) {
        flat.push_back(AsTensor(items[i]));
      } else {
        const Ragged sequence = AsRaggedSequence(items[i]);
        flat.insert(flat.end(), {sequence.padded, sequence.length});
      }
    }
    return flat;
  }

  std::vector<Item> Gathered(const std::vector<Expr>& flat) const {
    std::vector<Item> items;
    auto next = flat.begin() + 2;
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (!Changes(i)) {
        items.push_back(op_.walk().Import(variables_[i]));
      } else if (std::holds_alternative<Expr>(variables_[i])) {
        items.emplace_back(*next++);
      } else {
        const bool is_inside = &next->builder() != &loop_.live.builder();
        items.emplace_back(Ragged{.padded = next[0],
                                  .length = next[1],
                                  .is_sequence = true,
                                  .has_its_room = is_inside || had_room_[i]});
        next += 2;
      }
    }
    return items;
  }

  std::vector<Item> CallBody(const Expr& trip, std::vector<Item> arguments) const {
    arguments.insert(arguments.begin(), {AsCount(trip), Boolean(op_, true)});
    return op_.walk().Call(body_, std::move(arguments), wanted_);
  }

  std::vector<Expr> Trip(Subprogram::Variables& inner, const std::vector<Expr>& initial) const {
    std::vector<Expr> now;
    now.reserve(initial.size());
    for (const Expr& variable : initial) now.push_back(inner.Get(now.size(), variable));
    const Expr trip = now[1];
    if (!is_bound_) RequireEnd(op_, LessOrEqual(bound_, trip), bound_);
    const std::vector<Item> results = CallBody(trip, Gathered(now));
    Expr again = AsTensor(results[0]).Reshape({}).Cast(DataType::kBool);
    if (limit_) again = And(again, Less(trip + 1, AsTensor(op_.walk().Import(*limit_)).ToFloat()));
    std::vector<Expr> next = Flattened(again, trip + 1, std::span(results).subspan(1));
    for (const Item& item : std::span(results).subspan(1 + variables_.size())) {
      const Expr& row = AsTensor(item);
      Shape shape = row.shape();
      shape.insert(shape.begin(), bound_);
      const Expr rows = inner.Get(
          next.size(),
          Value(row.type(), shape, Slots::Repeat(kZeroSlot, op_.builder().Reserve(shape))));
      next.push_back(rows.With(PutRows(op_.builder(), rows.Reshape({bound_, row.size()}),
                                       trip.Flatten(), row.Reshape({1, row.size()}), std::nullopt))
                         .Reshape(shape));
    }
    return next;
  }

  // A trial of one trip tells what it appends to each sequence. False if that is nothing.
  bool MakeRoomInSequences() {
    std::map<size_t, Port> grown;
    had_room_.resize(variables_.size());
    for (size_t i = 0; i < variables_.size(); ++i) {
      const auto* ragged = std::get_if<Ragged>(&variables_[i]);
      if (!Changes(i) || std::holds_alternative<Expr>(variables_[i])) continue;
      if (ragged != nullptr && !ragged->is_sequence) return false;
      had_room_[i] = ragged != nullptr && ragged->has_its_room;
      if (!had_room_[i]) grown[i] = {};
    }
    if (grown.empty()) return true;
    const auto trial = [&](Subprogram::Variables& inner) {
      std::vector<Item> arguments;
      for (const Item& variable : variables_) {
        const Expr* tensor = std::get_if<Expr>(&variable);
        const size_t i = arguments.size();
        arguments.push_back(tensor != nullptr && Changes(i) ? inner.Get(1 + i, *tensor)
                                                            : op_.walk().Import(variable));
      }
      const std::vector<Item> results = CallBody(inner.Get(0, Value::Scalar(0)), arguments);
      for (auto& [i, rows] : grown) {
        const Expr padded = AsRaggedSequence(results[1 + i]).padded;
        rows = {.type = padded.type(), .shape = padded.shape()};
      }
      return std::vector<Expr>();
    };
    if (!Subprogram::Try(op_, trial)) return false;
    for (const auto& [i, rows] : grown) {
      const Ragged like{.padded = ZerosFor(op_, rows), .length = loop_.live};
      const Ragged sequence = AsRaggedSequence(variables_[i], &like);
      const int64_t growth = like.capacity() - sequence.capacity();
      if (growth <= 0) return false;
      const int64_t room = std::min(growth, kMostAppendedInATrip) * (bound_ - loop_.trips);
      variables_[i] = WithCapacity(sequence, sequence.capacity() + std::max(room, growth) + 1);
    }
    return true;
  }

  const Op& op_;
  const Body& body_;
  const LoopSoFar& loop_;
  const std::optional<Expr>& limit_;
  const int64_t bound_;
  const bool is_bound_;
  // With each sequence that the body changes as a Ragged.
  std::vector<Item> variables_;
  // Whether an outer loop has given the sequence its room.
  std::vector<bool> had_room_;
  std::vector<ValueId> wanted_;
};

}  // namespace

std::optional<std::vector<Item>> RunOpenLoop(const Op& op, const LoopSoFar& loop,
                                             const std::optional<Expr>& limit, int64_t bound,
                                             bool is_bound) {
  return OpenLoop(op, loop, limit, bound, is_bound).Run();
}

}  // namespace runnel

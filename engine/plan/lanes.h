// Deals the elements of a map or a reduction into vectors, so that few operands need a copy.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/plan/copies.h"

namespace runnel {

struct Dealing {
  // The elements, in the order in which they are computed.
  IndexList order;
  // Where each vector begins in `order`, and then the end. A vector may be part empty.
  std::vector<int32_t> begins;

  int32_t vectors() const { return static_cast<int32_t>(begins.size()) - 1; }
  // For each element, its offset in an output that stores whole vectors of `span`.
  IndexList OutputOffsets(int span) const;
};

// Where each vector begins, and then the end, if a vector takes places that are `step` apart.
std::vector<int32_t> Begins(const IndexList& places, int step, int span);
// The step between the places within every vector of these `begins`, if their strides tell.
std::optional<int64_t> EvenStep(const IndexList& places, const std::vector<int32_t>& begins);
// Whether the starts within every vector are `step` apart.
bool HasStep(const Operand& operand, const Dealing& dealing, int step);
// Gives `output` room for the dealing's vectors, and returns where the first is.
int32_t PlaceOutput(Planner& planner, const Slots& output, const Dealing& dealing);

// An operand with a single start has it for every element. `work` is what one vector costs, in
// cycles for each term.
Dealing Deal(const std::vector<Operand>& operands, int64_t count, int span, double work);

// The vectors of `operand`, read where it is if possible. Gives kind kVectors, or with `may_splat`
// perhaps kSplats.
Feed FeedFor(Planner& planner, const Operand& operand, const Dealing& dealing, bool may_splat);

}  // namespace runnel

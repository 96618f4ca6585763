// Sorting and writing at places that a stream's data decides.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/program/builder.h"

namespace runnel {

struct Best {
  Value values;
  // int64
  Value positions;
};

// The `k` largest or smallest of each row of x [rows,length], as [rows,k]. See TopK.
Best FindBest(Builder& builder, const Value& x, int64_t k, bool largest);

// table [rows,width], with updates [count,width] at the rows that `index` [count], a stream's data
// and in range, names. See Scatter.
Value PutRows(Builder& builder, const Value& table, const Value& index, const Value& updates,
              std::optional<MapOp> op);

}  // namespace runnel

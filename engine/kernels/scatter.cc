#include "engine/kernels/scatter.h"

#include <algorithm>
#include <cmath>

#include "engine/kernels/exact.h"

namespace runnel {
namespace {

// The updates of one stream, and the table that they go into.
class RowWriter {
 public:
  RowWriter(const RowUpdates& updates, const ArenaBatch& batch, int stream)
      : updates_(updates),
        arena_(batch.Home(stream)),
        unit_(batch.interleaved ? VectorLanes() : 1),
        held_(HeldAs(updates.type)),
        words_(int64_t{updates.width} * WordsPerElement(held_)) {}

  int64_t unit() const { return unit_; }
  // Of a row.
  int64_t words() const { return words_; }
  float* InArena(int32_t first, int64_t row) const { return arena_ + first + row * words_ * unit_; }
  // The first word of the row that update `i` is for.
  int64_t StartOf(int64_t i) const {
    return ClampedRow(arena_[updates_.indices + i * unit_], updates_.rows) * words_;
  }

  // The words of `row` are `row_unit` floats apart.
  void Write(int64_t i, float* row, int64_t row_unit) const {
    const float* from = InArena(updates_.values, i);
    if (!updates_.op) return CopyWords(from, unit_, words_, row, row_unit);
    if (updates_.op == MapOp::kAdd && updates_.type == DataType::kFloat32) {
      for (int64_t j = 0; j < words_; ++j) row[j * row_unit] += from[j * unit_];
      return;
    }
    for (int64_t j = 0; j < words_; j += WordsPerElement(held_)) {
      const Datum old = ReadHeld(row + j * row_unit, held_, row_unit);
      WriteHeld(Combine(old, ReadHeld(from + j * unit_, held_, unit_)), row + j * row_unit, held_,
                row_unit);
    }
  }

  // As Write for each update, into a table in the arena.
  void WriteAll(float* table) const {
    const bool adds = updates_.op == MapOp::kAdd && updates_.type == DataType::kFloat32;
    if (words_ > 1 || unit_ > 1 || (updates_.op && !adds)) {
      for (int64_t i = 0; i < updates_.count; ++i) Write(i, table + StartOf(i) * unit_, unit_);
      return;
    }
    // ScatterElements has rows of one element, for which the above takes four times as long.
    const float* indices = arena_ + updates_.indices;
    const float* values = arena_ + updates_.values;
    const int32_t rows = updates_.rows;
    for (int64_t i = 0, count = updates_.count; i < count; ++i) {
      float& element = table[ClampedRow(indices[i], rows)];
      element = adds ? element + values[i] : values[i];
    }
  }

 private:
  Datum Combine(Datum a, Datum b) const {
    const DataType type = updates_.type;
    const Datum result =
        EvaluateExactly(*updates_.op, type, CastDatum(a, held_, type), CastDatum(b, held_, type));
    return CastDatum(result, type, held_);
  }

  const RowUpdates& updates_;
  float* arena_;
  int64_t unit_;
  DataType held_;
  int64_t words_;
};

}  // namespace

void RunStep(const ScatterStep& step, const ArenaBatch& batch) {
  for (int stream = 0; stream < batch.streams; ++stream) {
    const RowWriter writer(step.updates, batch, stream);
    const int64_t unit = writer.unit();
    float* table = writer.InArena(step.out, 0);
    if (const float* from = step.table.In(batch.Home(stream)); from != table) {
      CopyWords(from, step.table.constants != nullptr ? 1 : unit,
                step.updates.rows * writer.words(), table, unit);
    }
    writer.WriteAll(table);
  }
}

void ApplyPatch(const StatePatch& patch, const ArenaBatch& batch, int stream) {
  const RowWriter writer(patch.updates, batch, stream);
  for (int64_t i = 0; i < patch.updates.count; ++i) {
    float* row = batch.states[stream] + patch.offset + writer.StartOf(i);
    CopyWords(row, 1, writer.words(), writer.InArena(patch.saved, i), writer.unit());
    writer.Write(i, row, 1);
  }
}

void UndoPatch(const StatePatch& patch, const ArenaBatch& batch, int stream) {
  const RowWriter writer(patch.updates, batch, stream);
  for (int64_t i = patch.updates.count - 1; i >= 0; --i) {
    CopyWords(writer.InArena(patch.saved, i), writer.unit(), writer.words(),
              batch.states[stream] + patch.offset + writer.StartOf(i), 1);
  }
}

bool IsSoundPatch(const StatePatch& patch, const ArenaBatch& batch, int stream) {
  const DataType type = patch.updates.type;
  const RowWriter writer(patch.updates, batch, stream);
  for (int64_t i = 0; i < patch.updates.count && IsFloat(type); ++i) {
    const float* row = batch.states[stream] + patch.offset + writer.StartOf(i);
    for (int64_t j = 0; j < writer.words(); j += WordsPerElement(type)) {
      if (!std::isfinite(DoubleOf(ReadHeld(row + j, type, 1)))) return false;
    }
  }
  return true;
}

}  // namespace runnel

#include "engine/kernels/exact.h"

#include <cmath>

namespace runnel {
namespace {

// Every index takes this cast on its way to a lookup or a scatter.
bool IsIndexCast(const ExactStep& step) {
  return step.op == MapOp::kCast && step.type == DataType::kFloat32 && step.constants.empty();
}

void CastIndices(const ExactStep& step, float* arena, int64_t unit) {
  float* out = arena + step.out;
  for (const ExactStep::Term& term : step.terms) {
    const Datum datum = ReadHeld(arena + term.at, DataType::kInt64, unit);
    *out = term.held == DataType::kInt64 || term.held == DataType::kInt32
               ? static_cast<float>(datum)
               : static_cast<float>(DoubleOf(
                     CastDatum(ReadHeld(arena + term.at, term.held, unit), term.held, step.type)));
    out += unit;
  }
}

}  // namespace

void RunStep(const ExactStep& step, const ArenaBatch& batch) {
  const int64_t unit = batch.interleaved ? VectorLanes() : 1;
  const int count = step.terms_each;
  for (int stream = 0; stream < batch.streams; ++stream) {
    float* arena = batch.Home(stream);
    if (IsIndexCast(step)) {
      CastIndices(step, arena, unit);
      continue;
    }
    const auto read = [&](const ExactStep::Term& term) {
      if (term.is_constant) return step.constants[term.at];
      const Datum datum = ReadHeld(arena + term.at, term.held, unit);
      return term.held == step.type ? datum : CastDatum(datum, term.held, step.type);
    };
    float* out = arena + step.out;
    for (auto terms = step.terms.begin(); terms != step.terms.end(); terms += count) {
      Datum result = read(terms[0]);
      if (step.reduces) {
        for (int i = 1; i < count; ++i) {
          result = EvaluateExactly(step.op, step.type, result, read(terms[i]));
        }
      } else if (step.op != MapOp::kCast) {
        result = EvaluateExactly(step.op, step.type, result, count > 1 ? read(terms[1]) : 0,
                                 count > 2 ? read(terms[2]) : 0);
      }
      if (step.out_held != step.type) result = CastDatum(result, step.type, step.out_held);
      WriteHeld(result, out, step.out_held, unit);
      out += WordsPerElement(step.out_held) * unit;
    }
  }
}

uint64_t NonFiniteDoubles(Stretch stretch, const ArenaBatch& batch) {
  const int64_t unit = batch.interleaved ? VectorLanes() : 1;
  uint64_t found = 0;
  for (int stream = 0; stream < batch.streams; ++stream) {
    const float* words = batch.Home(stream) + stretch.in_arena;
    for (int64_t i = 0; i < stretch.count; i += 2) {
      const double value = DoubleOf(ReadHeld(words + i * unit, DataType::kFloat64, unit));
      if (!std::isfinite(value)) found |= uint64_t{1} << stream;
    }
  }
  return found;
}

}  // namespace runnel

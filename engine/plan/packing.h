// Lays constants out as the kernels read them. Both layouts read the same panels.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "engine/kernels/steps.h"
#include "engine/model_options.h"
#include "engine/plan/int8_scales.h"
#include "engine/plan/weight_store.h"
#include "engine/values/matrix.h"

namespace runnel {

struct PackedMatrix {
  Panels panels;
  std::shared_ptr<float> data;
  bool is_finite = true;
};

// Where the word at (`row`,`column`) is among the floats of `panels`.
int64_t IndexInPanels(const Panels& panels, int64_t row, int64_t column);

// Its floats, which keep it on the store's shelf.
inline SharedConstants FloatsOf(const SharedPacked& packed) { return {packed, packed->data.get()}; }

// Serves one compilation. Weights are read only if no other plan holds them packed. Throws
// LimitError if they take more than the model's memory.
class Packer {
 public:
  Packer(WeightStore& store, const ModelOptions& options)
      : store_(store), precision_(options.precision), memory_bytes_(options.limits.memory_bytes) {}

  // To compile a subprogram with.
  WeightStore& store() const { return store_; }
  ModelOptions options() const {
    return {.precision = precision_, .limits = {.memory_bytes = memory_bytes_}};
  }

  // In the precision that the user asked for, if this CPU has it, and these weights are many enough
  // to gain from it and even enough to bear it. If the model has rounded both them and the rows
  // that they multiply to bytes, int8 loses nothing and needs no asking.
  const SharedPacked& Pack(const Matrix& matrix, bool takes_bytes);
  // Row by row, in float32, for a lookup.
  const SharedPacked& PackRows(const Matrix& matrix);
  // Zero times an infinite weight is NaN, so only finite ones may be skipped, or narrowed.
  bool AreFinite(const Panels& panels) const {
    return !not_finite_.contains(panels.data.constants);
  }
  SharedConstants Table(std::span<const float> values) { return store_.Share(values); }
  // Of what Pack has given.
  int64_t packed_bytes() const { return packed_bytes_; }

 private:
  const SharedPacked& Share(WeightsId id, int64_t& total_bytes,
                            const std::function<PackedMatrix()>& pack);
  template <class Put>
  PackedMatrix Fill(const Matrix& matrix, const Panels& panels, Put put);
  PackedMatrix InFloat32(const Matrix& matrix, const Panels& panels);
  PackedMatrix InBFloat16(const Matrix& matrix);
  PackedMatrix InInt8(const Matrix& matrix, const Int8Scales& levels);

  WeightStore& store_;
  Precision precision_;
  int64_t memory_bytes_;
  std::map<WeightsId, SharedPacked> packed_;
  std::set<const float*> not_finite_;
  int64_t packed_bytes_ = 0;
  int64_t table_bytes_ = 0;
};

}  // namespace runnel

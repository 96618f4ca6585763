// The one copy of a model's weights. While the model loads they stay in its files. After that they
// are read back out of their packed form, or else are in memory, typed as in the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "engine/tensor.h"
#include "engine/values/value.h"
#include "engine/values/weights.h"

namespace runnel {

// Fills `out` with the bytes from `offset` on, or throws ModelError. Safe to call from any thread.
using OffsetReader = std::function<void(int64_t offset, std::span<std::byte> out)>;

OffsetReader ReaderOf(std::string bytes);
// Passes the first `size` bytes to `visit`, a piece at a time.
void ForEachPiece(const OffsetReader& read, int64_t size,
                  const std::function<void(std::span<const std::byte>)>& visit);

// A tensor of the pool. Adopt and LeaveFile are for the thread that loads the model, before any
// other has it.
class StoredWeights final : public Weights {
 public:
  StoredWeights(WeightsId id, DataType type, int64_t size, OffsetReader file);

  std::optional<Origin> origin() const override;
  Reader Open() const override;

  // From now on, `count` elements from `first` are read with `packed`, which counts from 0 and is
  // safe to call from any thread. Does nothing if some of them already are.
  void Adopt(int64_t first, int64_t count, Reader packed);
  // Copies to memory whatever is not adopted.
  void LeaveFile();

 private:
  struct Part {
    int64_t count;
    Reader read;
  };

  DataType type_;
  OffsetReader file_;
  // By first element. What lies between them is in the file.
  std::map<int64_t, Part> parts_;
};

// Holds nothing alive.
class WeightPool {
 public:
  // Whether such a tensor belongs here: a large one, whose elements float32 holds exactly.
  static bool Takes(DataType type, int64_t size);

  // Hashes the tensor that `bytes` holds from offset 0. Equal tensors are kept once.
  Value Add(DataType type, const Shape& shape, OffsetReader bytes);
  // `constant` itself, unless it is a plain one that belongs here.
  Value Add(const Value& constant);

  // After this, nothing reads the model's files.
  void LeaveFiles();

 private:
  std::map<WeightsId, std::weak_ptr<StoredWeights>> stored_;
};

}  // namespace runnel

// What a replica must know of a checkpoint's model, to go on with it on a model that differs.
//
// A client keeps this beside each checkpoint. It is no part of one, so that every release can open
// a checkpoint on the model that wrote it. Format 1, with fields as in a checkpoint:
//
//   u8 format  text weights  u64 layout  u64 signature  i64 sample_rate  u8 unscaled  u32 inputs
//   each input:  text name  u8 type  u8 unused  i64 window  i64 hop  u32 rank  i64 shape[rank]
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor.h"

namespace runnel {

struct ServedModel;

struct Origin {
  struct Input {
    std::string name;
    DataType type = DataType::kFloat32;
    bool unused = false;
    // Zero unless it is framed.
    int64_t window = 0;
    int64_t hop = 0;
    // Of a chunk. For a framed input, [channels].
    Shape shape;
  };

  // The input that a stream of this model was sending, for `input` of a model with `count` of them.
  // A lone input may be sent with no name, so it may change its name.
  const Input* Counterpart(const Input& input, size_t count) const;

  // ModelInfo::weights_fingerprint.
  std::string weights;
  // A digest of the names, types and shapes of all that a stream remembers.
  uint64_t layout = 0;
  // A digest of all that decides what a stream takes and returns.
  uint64_t signature = 0;
  int64_t sample_rate = 0;
  bool unscaled = false;
  std::vector<Input> inputs;
};

Origin OriginOf(const ServedModel& model);
std::string WriteOrigin(const Origin& origin);
// Trusts nothing in `bytes`. Unset if they are empty, damaged or of a later format.
std::optional<Origin> ReadOrigin(std::string_view bytes);

// Why a model like `to` cannot take what a stream of `from` sends, as a phrase. Empty if it may.
std::string InputMismatch(const Origin& from, const Origin& to);

}  // namespace runnel

// Random stacks of layers along time, each of which can be written in several forms.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/onnx_builder.h"

namespace runnel {

struct RandomLayer {
  enum class Kind : uint8_t {
    kDense,
    // Those that look only back. The first six can expose their state.
    kGru,
    kLstm,
    kRnn,
    kConvolution,
    kLag,
    kSum,
    kRunningMean,
    kStride,
    kMaskedAttention,
    // Those that look ahead.
    kPool,
    kCentredConvolution,
    kAttention,
    kBidirectional,
  };
  Kind kind;
  // A dilation, a lag, or which way of writing it.
  int64_t size = 1;
  bool exposed = false;
};

struct RandomModel {
  explicit RandomModel(uint32_t seed);

  // Takes "x" [steps,1,kWidth]. With `as_reference`, time is free, no state is exposed, and "y" has
  // every step.
  OnnxBuilder Write(bool as_reference) const;

  bool Has(RandomLayer::Kind kind) const;
  // Steps of the input for each of the output.
  int64_t Stride() const;
  bool LooksBack() const;
  // Pooling aside, which stays within its stride.
  bool LooksAhead() const;
  bool HasForwardCell() const;
  std::string Text() const;

  uint32_t weights_seed;
  std::vector<RandomLayer> layers;
  // In each call; kAnySize if free.
  int64_t steps = kAnySize;
  // The graph fixes that length too, as an exporter's trace does.
  bool is_traced = false;
  bool returns_last = false;
};

}  // namespace runnel

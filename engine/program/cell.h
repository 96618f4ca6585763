// The attributes of one direction of a recurrent layer. See ONNX's GRU, LSTM and RNN.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

namespace runnel {

enum class CellKind : uint8_t { kRnn, kGru, kLstm };

enum class ActivationKind : uint8_t {
  kSigmoid,
  kTanh,
  kRelu,
  kAffine,
  kLeakyRelu,
  kThresholdedRelu,
  kScaledTanh,
  kHardSigmoid,
  kElu,
  kSoftsign,
  kSoftplus,
};

struct Activation {
  ActivationKind kind = ActivationKind::kTanh;
  float alpha = 0;
  float beta = 0;
};

struct Cell {
  CellKind kind = CellKind::kLstm;
  // ONNX's f, g and h. An RNN uses f alone, a GRU f and g.
  std::array<Activation, 3> activations = {{{ActivationKind::kSigmoid}, {}, {}}};
  float clip = std::numeric_limits<float>::infinity();
  bool linear_before_reset = false;
  bool input_forget = false;
  // Before each recurrent product, round the hidden state as DynamicQuantizeLinear and
  // DequantizeLinear would, with one scale for the stream's rows.
  bool quantize_hidden = false;

  constexpr int gates() const {
    return kind == CellKind::kLstm ? 4 : kind == CellKind::kGru ? 3 : 1;
  }
  // Whether it has ONNX's default activations, and neither clips nor couples its gates.
  bool IsPlain() const {
    const auto is = [&](int index, ActivationKind which) {
      return activations[index].kind == which;
    };
    const bool usual = kind == CellKind::kRnn
                           ? is(0, ActivationKind::kTanh)
                           : is(0, ActivationKind::kSigmoid) && is(1, ActivationKind::kTanh) &&
                                 is(2, ActivationKind::kTanh);
    return usual && clip == std::numeric_limits<float>::infinity() && !input_forget;
  }
};

}  // namespace runnel

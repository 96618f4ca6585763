#include "engine/ops/activations.h"

#include <absl/strings/match.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "engine/ops/families.h"

namespace runnel {
namespace {

// Stands for a parameter that has no default.
constexpr float kNeeded = std::numeric_limits<float>::quiet_NaN();

struct Definition {
  const char* name;
  ActivationKind kind;
  std::optional<float> alpha;
  std::optional<float> beta;
};

constexpr Definition kDefinitions[] = {
    {"Sigmoid", ActivationKind::kSigmoid},
    {"Tanh", ActivationKind::kTanh},
    {"Relu", ActivationKind::kRelu},
    {"Affine", ActivationKind::kAffine, kNeeded, kNeeded},
    {"LeakyRelu", ActivationKind::kLeakyRelu, 0.01F},
    {"ThresholdedRelu", ActivationKind::kThresholdedRelu, 1.0F},
    {"ScaledTanh", ActivationKind::kScaledTanh, kNeeded, kNeeded},
    {"HardSigmoid", ActivationKind::kHardSigmoid, 0.2F, 0.5F},
    {"Elu", ActivationKind::kElu, 1.0F},
    {"Softsign", ActivationKind::kSoftsign},
    {"Softplus", ActivationKind::kSoftplus},
};

float TakeParameter(const std::string& name, std::optional<float> fallback,
                    std::span<const float>& values) {
  if (!fallback) return 0;
  if (values.empty()) {
    if (std::isnan(*fallback)) Refuse("activation ", name, " needs an alpha and a beta");
    return *fallback;
  }
  const float value = values.front();
  values = values.subspan(1);
  return value;
}

std::span<const float> Parameter(const Op& op, std::string_view name) {
  const auto* value = op.Find<float>(name);
  return {value, value == nullptr ? 0U : 1U};
}

Expr Softplus(const Expr& x) { return Apply(MapOp::kLog1p, Exp(-Abs(x))) + Max(x, 0); }

}  // namespace

Activation ReadActivation(const std::string& name, std::span<const float>& alphas,
                          std::span<const float>& betas) {
  for (const Definition& definition : kDefinitions) {
    if (absl::EqualsIgnoreCase(name, definition.name)) {
      return {definition.kind, TakeParameter(name, definition.alpha, alphas),
              TakeParameter(name, definition.beta, betas)};
    }
  }
  Refuse("activation '", name, "' is not supported");
}

Expr Activate(const Activation& activation, const Expr& x) {
  const auto [kind, alpha, beta] = activation;
  switch (kind) {
    case ActivationKind::kSigmoid:
      return Sigmoid(x);
    case ActivationKind::kTanh:
      return Tanh(x);
    case ActivationKind::kRelu:
      return Max(x, 0);
    case ActivationKind::kAffine:
      return x * alpha + beta;
    case ActivationKind::kLeakyRelu:
      return Apply(MapOp::kLeak, x, alpha);
    case ActivationKind::kThresholdedRelu:
      return Where(Less(alpha, x), x, 0);
    case ActivationKind::kScaledTanh:
      return Tanh(x * beta) * alpha;
    case ActivationKind::kHardSigmoid:
      return Clamp(x * alpha + beta, 0, 1);
    case ActivationKind::kElu:
      return Where(Less(x, 0), Apply(MapOp::kExpm1, x) * alpha, x);
    case ActivationKind::kSoftsign:
      return x / (Abs(x) + 1);
    case ActivationKind::kSoftplus:
      break;
  }
  return Softplus(x);
}

Expr Gelu(const Expr& x, bool approximate) {
  const Expr curve = approximate
                         ? Tanh((x * x * 0.044715 + 1) * x * std::sqrt(2 / std::numbers::pi))
                         : Apply(MapOp::kErf, x * (1 / std::numbers::sqrt2));
  return (curve + 1) * x * 0.5;
}

Outputs LowerActivation(const Op& op) {
  std::span<const float> alpha = Parameter(op, "alpha");
  std::span<const float> beta = Parameter(op, "beta");
  return Activate(ReadActivation(op.node().op, alpha, beta), op.Input(0));
}

Outputs LowerPRelu(const Op& op) {
  const Expr x = op.Input(0);
  Expr slope = op.Input(1);
  // Before opset 7, slopes went with channels.
  if (op.opset() < 7 && slope.rank() == 1 && x.rank() > 1) slope = slope.Along(1, x.rank());
  return Apply(MapOp::kLeak, x, slope);
}

Outputs LowerSelu(const Op& op) {
  return Activate({ActivationKind::kElu, op.Float("alpha", 1.6732632423543772F)}, op.Input(0)) *
         op.Float("gamma", 1.0507009873554805F);
}

Outputs LowerCelu(const Op& op) {
  const Expr x = op.Input(0);
  const float alpha = op.Float("alpha", 1);
  return Where(Less(x, 0), Apply(MapOp::kExpm1, x / alpha) * alpha, x);
}

Outputs LowerGelu(const Op& op) {
  return Gelu(op.Input(0), op.Choice("approximate", {"none", "tanh"}) == "tanh");
}

Outputs LowerMish(const Op& op) { return op.Input(0) * Tanh(Softplus(op.Input(0))); }

Outputs LowerSwish(const Op& op) {
  return op.Input(0) * Sigmoid(op.Input(0) * op.Float("alpha", 1));
}

Outputs LowerHardSwish(const Op& op) {
  return op.Input(0) * Activate({ActivationKind::kHardSigmoid, 1.0F / 6, 0.5F}, op.Input(0));
}

Outputs LowerShrink(const Op& op) {
  const Expr x = op.Input(0).ToReal();
  const float bias = op.Float("bias", 0);
  const float limit = op.Float("lambd", 0.5F);
  const Expr above = Where(Less(limit, x), x - bias, 0);
  return Where(Less(x, -limit), x + bias, above).Cast(op.Input(0).type());
}

}  // namespace runnel

// The names that a model's options may refer to, read without its weights.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "engine/model_options.h"

namespace runnel {

class ModelNames {
 public:
  // Nothing if the file cannot be read. Model::Load says why.
  static std::optional<ModelNames> Read(const std::string& path, const ModelLimits& limits);

  // Whether `name` is an input or an output, or may be hidden state, which is named "NODE/h".
  bool Has(const std::string& name) const;

 private:
  std::set<std::string> tensors_;
  std::set<std::string> nodes_;
  // Nodes that call a function, whose own nodes are named "CALL/NODE".
  std::set<std::string> calls_;
};

}  // namespace runnel

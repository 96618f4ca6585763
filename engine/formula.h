// A model that code builds from ONNX's operators of opset 18, with no file and no state:
//
//   Formula formula;
//   const Formula::Term x = formula.Input({257, 2});
//   const auto model = formula.Compile(formula.Apply("Abs", {x}));
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/model.h"

namespace runnel {

struct Graph;

class Formula {
 public:
  using Term = int32_t;

  Formula();
  ~Formula();

  // Of float32.
  Term Input(Shape shape);
  Term Floats(Shape shape, std::vector<float> values);
  Term Ints(Shape shape, std::vector<int64_t> values);
  Term Apply(std::string op, std::vector<Term> inputs,
             const std::map<std::string, int64_t>& attributes = {});

  // Uses the formula up.
  absl::StatusOr<std::shared_ptr<const Model>> Compile(Term output);

 private:
  std::unique_ptr<Graph> graph_;
};

}  // namespace runnel

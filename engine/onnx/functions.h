// A model's local functions, found by the nodes that call them.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace runnel {

struct Function {
  const onnx::FunctionProto* proto;
  std::vector<onnx::AttributeProto> defaults;
};

// Points into the model, which must outlive it.
class Functions {
 public:
  explicit Functions(const onnx::ModelProto& model);

  // Null if `node` is an ordinary operator.
  const Function* CalledBy(const onnx::NodeProto& node) const;

 private:
  // By domain and name, then by overload.
  std::map<std::pair<std::string, std::string>, std::map<std::string, Function>> functions_;
};

}  // namespace runnel

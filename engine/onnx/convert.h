// Translates ONNX's protobuf messages to a Graph.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/onnx/tensor_reader.h"

namespace runnel {

// As messages name it, unless another has that name or it lies in a function.
std::string NodeName(const onnx::NodeProto& node);

// Numbers values and inlines functions, but leaves nodes in the file's order. Throws ModelError if
// the graph is broken. A tensor, input, output or attribute that cannot be read is described in
// `problems` instead, so that one message can list them all.
Graph ConvertModel(const onnx::ModelProto& model, TensorReader& reader,
                   std::vector<std::string>& problems);

}  // namespace runnel

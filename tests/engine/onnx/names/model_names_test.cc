#include "engine/model_names.h"

#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include "tests/support/temporary_folder.h"

namespace runnel {
namespace {

// No import would take it: its operators are unknown, and its weights are in no file.
std::string ModelOfNames() {
  onnx::ModelProto model;
  model.add_functions()->set_name("Block");
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.add_input()->set_name("x");
  graph.add_output()->set_name("y/z");
  onnx::TensorProto& weights = *graph.add_initializer();
  weights.set_name("weights");
  weights.set_data_location(onnx::TensorProto::EXTERNAL);
  graph.add_node()->set_name("/encoder/GRU");
  graph.add_node()->add_output("unnamed");
  graph.add_node()->add_attribute()->mutable_g()->add_node()->set_name("nested");
  onnx::NodeProto& call = *graph.add_node();
  call.set_name("/call");
  call.set_op_type("Block");
  return model.SerializeAsString();
}

TEST(ModelNamesTest, HasInputsOutputsAndTheStateOfNodes) {
  const TemporaryFolder folder;
  const ModelNames names = ModelNames::Read(folder.Write("m.onnx", ModelOfNames()), {}).value();
  for (const char* name : {"x", "y/z", "/encoder/GRU/h", "/encoder/GRU#2/h", "unnamed/h",
                           "nested/h", "/call/inner/h", "/call#2/inner/deeper/h"}) {
    EXPECT_TRUE(names.Has(name)) << name;
  }
  for (const char* name :
       {"", "y", "weights", "x/h", "/encoder/GRU", "/encoder/h", "/call/h", "nested/inner/h"}) {
    EXPECT_FALSE(names.Has(name)) << name;
  }
}

TEST(ModelNamesTest, GivesNothingForAFileThatCannotBeRead) {
  const TemporaryFolder folder;
  const std::string path = folder.Write("m.onnx", ModelOfNames());
  EXPECT_FALSE(ModelNames::Read(path, {.memory_bytes = 10}));
  EXPECT_FALSE(ModelNames::Read(path + ".absent", {}));
  EXPECT_FALSE(ModelNames::Read(folder.Write("empty.onnx", ""), {}));
  EXPECT_FALSE(ModelNames::Read(folder.Write("text.onnx", "no model"), {}));
}

}  // namespace
}  // namespace runnel

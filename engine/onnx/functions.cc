#include "engine/onnx/functions.h"

#include <google/protobuf/unknown_field_set.h>

#include "engine/error.h"

namespace runnel {
namespace {

// Fields that are younger than ONNX 1.12's generated code, and so are read by number.
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;
constexpr int kNodeOverload = 8;

std::vector<std::string> ReadField(const google::protobuf::MessageLite& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  std::vector<std::string> values;
  if (!fields.ParseFromString(message.SerializeAsString())) return values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED) {
      values.emplace_back(field.length_delimited());
    }
  }
  return values;
}

std::string ReadOverload(const google::protobuf::MessageLite& message, int number) {
  const std::vector<std::string> values = ReadField(message, number);
  return values.empty() ? "" : values.back();
}

}  // namespace

Functions::Functions(const onnx::ModelProto& model) {
  for (const onnx::FunctionProto& proto : model.functions()) {
    Function function{&proto};
    for (const std::string& bytes : ReadField(proto, kFunctionDefaults)) {
      if (!function.defaults.emplace_back().ParseFromString(bytes)) {
        Refuse("function '", proto.name(), "' has a damaged default attribute");
      }
    }
    functions_[{proto.domain(), proto.name()}][ReadOverload(proto, kFunctionOverload)] =
        std::move(function);
  }
}

const Function* Functions::CalledBy(const onnx::NodeProto& node) const {
  const auto overloads = functions_.find({node.domain(), node.op_type()});
  if (overloads == functions_.end()) return nullptr;
  const auto function = overloads->second.find(ReadOverload(node, kNodeOverload));
  return function == overloads->second.end() ? nullptr : &function->second;
}

}  // namespace runnel

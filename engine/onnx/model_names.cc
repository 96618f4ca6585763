#include "engine/model_names.h"

#include <algorithm>
#include <exception>

#include "engine/onnx/convert.h"
#include "engine/onnx/functions.h"
#include "engine/onnx/skim.h"

namespace runnel {
namespace {

// A node whose name is taken becomes "NAME#2".
bool HasNode(const std::set<std::string>& nodes, const std::string& name) {
  return nodes.contains(name) || nodes.contains(name.substr(0, name.rfind('#')));
}

}  // namespace

std::optional<ModelNames> ModelNames::Read(const std::string& path, const ModelLimits& limits) try {
  const FileReader file = OpenFile(path, "the file", /*kept_open=*/true);
  if (file.size > std::min<int64_t>(limits.memory_bytes, INT32_MAX)) return std::nullopt;
  const std::optional<SkimmedModel> model = Skim(file);
  if (!model || !model->proto.has_graph()) return std::nullopt;

  ModelNames names;
  const onnx::GraphProto& main = model->proto.graph();
  for (const onnx::ValueInfoProto& input : main.input()) names.tensors_.insert(input.name());
  for (const onnx::ValueInfoProto& output : main.output()) names.tensors_.insert(output.name());
  const Functions functions(model->proto);
  std::vector<const onnx::GraphProto*> graphs = {&main};
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const onnx::NodeProto& node : graphs[i]->node()) {
      (functions.CalledBy(node) != nullptr ? names.calls_ : names.nodes_).insert(NodeName(node));
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) graphs.push_back(&attribute.g());
      }
    }
  }
  return names;
} catch (const std::exception&) {
  return std::nullopt;
}

bool ModelNames::Has(const std::string& name) const {
  if (tensors_.contains(name)) return true;
  const size_t last = name.rfind('/');
  if (last == std::string::npos) return false;
  for (size_t slash = name.find('/'); slash < last; slash = name.find('/', slash + 1)) {
    if (HasNode(calls_, name.substr(0, slash))) return true;
  }
  return HasNode(nodes_, name.substr(0, last));
}

}  // namespace runnel

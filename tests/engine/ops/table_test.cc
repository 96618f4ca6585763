#include "engine/ops/table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <set>
#include <sstream>

#include "engine/error.h"
#include "engine/onnx/import.h"
#include "engine/ops/lower.h"
#include "tests/support/model_calls.h"

namespace runnel {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// The words in the second column of the table under "## Operators".
std::vector<std::string> DocumentedOperators() {
  std::ifstream page(MODELS_PAGE);
  std::string line;
  while (std::getline(page, line) && line != "## Operators") continue;
  while (std::getline(page, line) && !line.starts_with("|---")) continue;
  std::vector<std::string> names;
  while (std::getline(page, line) && line.starts_with("|")) {
    const size_t middle = line.find('|', 1);
    const size_t quote = line.find('`');
    const std::string domain =
        quote < middle ? line.substr(quote + 1, line.find('`', quote + 1) - quote - 1) + "." : "";
    std::istringstream words(line.substr(middle + 1, line.rfind('|') - middle - 1));
    for (std::string word; std::getline(words >> std::ws, word, ',');) {
      names.push_back(domain + word.substr(0, word.find(' ')));
    }
  }
  return names;
}

TEST(TableTest, TheManualListsExactlyItsOperators) {
  std::vector<std::string> names;
  for (const Operator& op : Operators()) names.emplace_back(op.name);
  EXPECT_THAT(DocumentedOperators(), testing::UnorderedElementsAreArray(names));
}

TEST(TableTest, OneMessageListsAllThatIsUnsupportedBeforeShapesAreKnown) {
  OnnxBuilder onnx;
  const auto x = onnx.Input("x", {kAnySize, kAnySize});
  OnnxBuilder branch = onnx.Subgraph();
  branch.Output("result", branch.Node("Det", {x}));
  onnx.Node("If", {x}, {{"then_branch", branch}});
  onnx.Node("Tanh", {x, x});
  onnx.Node("example.org.Relu", {x});
  onnx.Output("y", onnx.Node("Relu", {onnx.Node("Det", {x})}, {{"sharpness", 2}}));
  EXPECT_THAT(LoadError(onnx),
              AllOf(HasSubstr("operator Det is not supported (nodes 'Det_0', 'Det_1')"),
                    HasSubstr("operator example.org.Relu is not supported (node 'Relu_0')"),
                    HasSubstr("attribute 'sharpness' of Relu is not supported (node 'Relu_1')"),
                    HasSubstr("input 1 of Tanh is not supported (node 'Tanh_0')")));
}

// Makes nodes that are mostly wrong, but near enough to right to get past the first checks.
class NodeMangler {
 public:
  explicit NodeMangler(uint32_t seed) : random_(seed), onnx_(Pick<int>({8, 11, 13, 18, 23})) {}

  // Whether it lowered.
  bool Try(const Operator& op) {
    OnnxBuilder::Names inputs(Pick<int>({0, 1, 1, 2, 2, 3, 3, 4, 5, op.inputs}) % 13);
    inputs.resize(std::min<size_t>(inputs.size(), op.inputs));
    for (std::string& input : inputs) input = Input();
    OnnxBuilder::Attributes attributes;
    std::istringstream names{std::string(op.attributes)};
    for (std::string name; names >> name;) {
      if (random_() % 3 == 0 || name == "kernel_shape") {
        attributes.emplace_back(name, ValueFor(name));
      }
    }
    for (const auto& name : onnx_.NodeWithOutputs(Pick<int>({1, 1, 1, 2, 3}), std::string(op.name),
                                                  inputs, attributes)) {
      onnx_.Output(name, name);
      bindings_.outputs.push_back(name);
    }
    try {
      Lower(ImportBytes(onnx_.Bytes(), bindings_.memory_bytes), bindings_);
      return true;
    } catch (const ModelError&) {
      return false;
    }
  }

 private:
  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  int64_t Number() {
    return random_() % 8 == 0 ? Pick<int64_t>({INT64_MIN, INT64_MAX, INT32_MAX, 1 << 24, -40, 40})
                              : Pick<int64_t>({-2, -1, 0, 0, 1, 1, 1, 2, 2, 3});
  }

  std::vector<int64_t> Numbers() {
    std::vector<int64_t> numbers(Pick<int>({0, 1, 1, 1, 2, 2, 3, 4}));
    for (int64_t& number : numbers) number = Number();
    return numbers;
  }

  std::string Input() {
    if (random_() % 4 == 0) {
      return Pick({onnx_.Ints(Numbers()), onnx_.Int(Number()), std::string()});
    }
    if (random_() % 2 == 0) shape_.resize(random_() % 5);
    for (int64_t& size : shape_) {
      if (size == 0 || random_() % 4 == 0) size = Pick<int64_t>({0, 1, 1, 1, 2, 2, 2, 3, 4});
    }
    const auto type = Pick({DataType::kFloat32, DataType::kFloat32, DataType::kFloat32,
                            DataType::kInt64, DataType::kUint8, DataType::kBool});
    if (random_() % 2 == 0) {
      return onnx_.Constant(
          MakeTensor(shape_, std::vector(ElementCount(shape_), Pick({0.0F, 1.0F})), type));
    }
    const std::string name = "x" + std::to_string(bindings_.inputs.size());
    bindings_.inputs[name].shape = shape_;
    return onnx_.Input(name, shape_, type);
  }

  OnnxBuilder::Attribute ValueFor(const std::string& name) {
    const auto is_in = [&](const std::string& list) {
      return list.find(" " + name + " ") != list.npos;
    };
    if (is_in(" body then_branch else_branch ")) return Body();
    if (is_in(" alpha beta epsilon min max clip bias lambd gamma scale mean momentum ")) {
      return Pick<double>({0, 0.5, -1, 1e30, NAN});
    }
    if (name == "equation") {
      return Pick({"ij,jk", "...ii->...i", "a...,...a->aa", "i->j", "", "..."});
    }
    if (is_in(" mode auto_pad reduction direction ")) {
      return Pick({"reflect", "wrap", "cubic", "SAME_LOWER", "add", "mean", "bidirectional"});
    }
    if (name.ends_with("s") || name.ends_with("shape") || is_in(" perm split output_padding ")) {
      if (!is_in(" keepdims batch_dims num_outputs num_groups num_scan_inputs antialias ")) {
        return Numbers();
      }
    }
    return static_cast<int>(std::clamp<int64_t>(Number(), INT32_MIN, INT32_MAX));
  }

  OnnxBuilder Body() {
    OnnxBuilder body = onnx_.Subgraph();
    std::string last = body.Int(0);
    for (int i = random_() % 4; i > 0; --i) last = body.Input("in" + std::to_string(i), {});
    for (int i = random_() % 4; i > 0; --i) body.Output("out" + std::to_string(i), last);
    return body;
  }

  std::mt19937 random_;
  OnnxBuilder onnx_;
  Shape shape_;
  Bindings bindings_{.memory_bytes = 1 << 22};
};

TEST(TableTest, AMalformedNodeIsRefusedAndNeverCrashes) {
  int lowered = 0;
  int tried = 0;
  for (const Operator& op : Operators()) {
    for (int i = 0; i < 100; ++i) lowered += NodeMangler(++tried).Try(op) ? 1 : 0;
  }
  EXPECT_GT(lowered, tried / 20);
  EXPECT_LT(lowered, tried);
}

}  // namespace
}  // namespace runnel

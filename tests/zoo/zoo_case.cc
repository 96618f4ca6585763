#include "tests/zoo/zoo_case.h"

#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "formats/npy.h"
#include "tests/support/model_calls.h"

namespace runnel {
namespace {

std::map<std::string, Tensor> ReadTensors(const std::string& folder, const nlohmann::json& files) {
  std::map<std::string, Tensor> tensors;
  for (const auto& file : files.items()) {
    const Array array = ReadNpy(folder + file.value().get<std::string>()).value();
    tensors[file.key()] = {array.type, array.shape, {array.bytes.begin(), array.bytes.end()}};
  }
  return tensors;
}

ModelOptions OptionsFor(const std::vector<std::string>& flags) {
  ModelOptions options;
  for (size_t i = 0; i < flags.size(); i += 2) {
    const std::string& value = flags.at(i + 1);
    if (flags[i] == "--set") {
      options.pinned[value.substr(0, value.find('='))] = value.substr(value.find('=') + 1);
    } else if (flags[i] == "--output") {
      options.outputs.push_back(value);
    } else if (flags[i] == "--initial") {
      options.hidden_start = std::map<std::string, HiddenStart>{
          {"file", HiddenStart::kFile},
          {"zero",
           HiddenStart::kZero}}.at(value);
    } else {
      options.state_mode = std::map<std::string, StateMode>{
          {"--state carry", StateMode::kCarry},
          {"--state none",
           StateMode::kNone}}.at(flags[i] + " " + value);
    }
  }
  return options;
}

}  // namespace

std::optional<ZooCase> ReadZooCase(const std::string& name) {
  const char* data = std::getenv("RUNNEL_TEST_DATA");
  if (data == nullptr) return std::nullopt;
  const std::string folder = std::string(data) + "/zoo/" + name + "/";
  const nlohmann::json json = nlohmann::json::parse(std::ifstream(folder + "case.json"));
  ZooCase zoo{.model_path = folder + "model.onnx",
              .options = OptionsFor(json.at("flags")),
              .tolerance = json.at("tolerance"),
              .inputs = ReadTensors(folder, json.at("inputs")),
              .expected = ReadTensors(folder, json.at("expected"))};
  for (const nlohmann::json& pair : json.at("state")) {
    const std::string output = pair.at("output");
    zoo.state[output + "=" + pair.at("input").get<std::string>()] = pair.at("shape").get<Shape>();
  }
  return zoo;
}

Tensor ChunkOf(const Tensor& all, int64_t stream, int64_t chunk) {
  Tensor one = SliceTensor(SliceTensor(all, 0, stream, 1), 1, chunk, 1);
  one.shape.erase(one.shape.begin(), one.shape.begin() + 2);
  return one;
}

}  // namespace runnel

// What becomes of a model whose large tensors are read from its file only as they are needed.
#include <absl/strings/str_format.h>
#include <gmock/gmock.h>
#include <xxhash.h>

#include <filesystem>

#include "engine/error.h"
#include "engine/onnx/import.h"
#include "tests/support/model_calls.h"
#include "tests/support/temporary_folder.h"

namespace runnel {
namespace {

class ModelFileTest : public testing::Test {
 protected:
  // Over a single step, two taps meet only padding, and that plan packs the third by itself.
  static OnnxBuilder WideConvolution(uint32_t seed = 1) {
    OnnxBuilder onnx(17, seed);
    const std::string y =
        onnx.Node("Conv", {onnx.Input("x", {1, 48, kAnySize}), onnx.Weights({1100, 48, 3})},
                  {{"pads", std::vector<int64_t>{1, 1}}});
    const std::string bias = onnx.Node("Constant", {}, {{"value", NoiseTensor({1100, 1})}});
    onnx.Output("y", onnx.Node("Add", {y, bias}));
    return onnx;
  }

  Graph Import() const { return ImportFile(path_, ModelLimits().memory_bytes); }

  static void ReadAllOf(const Graph& graph) {
    for (const std::optional<Value>& constant : graph.constants) {
      if (constant) constant->AsFloats();
    }
  }

  TemporaryFolder folder_;
  const std::string bytes_ = WideConvolution().Bytes();
  const std::string path_ = folder_.Write("model.onnx", bytes_);
};

TEST_F(ModelFileTest, TheDigestIsThatOfTheWholeFile) {
  const XXH128_hash_t digest = XXH3_128bits(bytes_.data(), bytes_.size());
  EXPECT_EQ(Import().digest, absl::StrFormat("%016x%016x", digest.high64, digest.low64));
}

TEST_F(ModelFileTest, ALoadedModelCompilesNewPlansWhateverBecomesOfItsFile) {
  const std::shared_ptr<const Model> model = Model::Load(path_, kAsIs).value();
  folder_.Write("model.onnx", WideConvolution(2).Bytes().substr(0, 5000));
  for (const int64_t steps : {1, 7}) {
    ModelOptions fixed = kAsIs;
    fixed.shapes["x"] = {1, 48, steps};
    const Tensors x = {NoiseTensor({1, 48, steps})};
    EXPECT_EQ(RunOne(*model, x)[0].bytes,
              RunOne(*LoadOrThrow(WideConvolution(), fixed), x)[0].bytes);
  }
}

TEST_F(ModelFileTest, AFileThatIsOverwrittenWhileItLoadsIsRefused) {
  const auto written = std::filesystem::last_write_time(path_) - std::chrono::seconds(1);
  for (const std::string& other : {WideConvolution(2).Bytes(), std::string("short")}) {
    folder_.Write("model.onnx", bytes_);
    std::filesystem::last_write_time(path_, written);
    const Graph graph = Import();
    folder_.Write("model.onnx", other);
    EXPECT_THAT([&] { ReadAllOf(graph); },
                testing::ThrowsMessage<ModelError>(testing::HasSubstr("changed while")));
  }
}

TEST_F(ModelFileTest, AFileThatIsReplacedWhileItLoadsIsStillRead) {
  const Graph graph = Import();
  std::filesystem::rename(folder_.Write("new.onnx", "another"), path_);
  EXPECT_NO_THROW(ReadAllOf(graph));
}

TEST_F(ModelFileTest, AFileCutShortInsideATensorIsRefused) {
  for (const size_t size : {size_t{20}, bytes_.size() / 2, bytes_.size() - 1}) {
    EXPECT_THAT(std::string(Model::Parse(bytes_.substr(0, size)).status().message()),
                testing::HasSubstr("cut short"));
  }
}

}  // namespace
}  // namespace runnel

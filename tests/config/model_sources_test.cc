#include "config/model_sources.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "config/model_files.h"
#include "tests/support/stream_models.h"
#include "tests/support/temporary_folder.h"

namespace runnel {
namespace {

using testing::_;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

auto IsFile(const std::string& name, int64_t version) { return FieldsAre(name, version, _, _, _); }

TEST(ModelFiles, TakeNameAndVersionFromThePath) {
  EXPECT_THAT(ModelFileAt("a/silero.v6.onnx"), IsFile("silero.v6", 1));
  EXPECT_THAT(ModelFileAt("a/vad/model.onnx"), IsFile("vad", 1));
  EXPECT_THAT(ModelFileAt("vad/./012/model.onnx"), IsFile("vad", 12));
  EXPECT_THAT(ModelFileAt("vad/v2/model.onnx"), IsFile("v2", 1));
  EXPECT_THAT(ModelFileAt("vad/2/other.onnx"), IsFile("other", 1));
  EXPECT_EQ(ModelFileAt("model.onnx").name, std::filesystem::current_path().filename());
}

TEST(ModelFiles, AreFoundInEveryLayout) {
  const TemporaryFolder folder;
  for (const char* name : {"a.ONNX", "a.onnx.data", "b/model.onnx", "c/1/model.onnx",
                           "c/2/model.onnx", "c/labels.txt", "._a.onnx", "..data/a.onnx"}) {
    folder.Write(name, "");
  }
  EXPECT_THAT(FindModelFiles(folder.Path()).value(),
              ElementsAre(IsFile("a", 1), IsFile("b", 1), IsFile("c", 1), IsFile("c", 2)));
  EXPECT_THAT(FindModelFiles(folder.Path("c/")).value(),
              ElementsAre(IsFile("c", 1), IsFile("c", 2)));
  EXPECT_THAT(FindModelFiles(TemporaryFolder().Path()).status().ToString(), HasSubstr("no model"));
}

TEST(ModelFiles, APipelineIsAModelAndItsPartsAreNot) {
  const TemporaryFolder folder;
  folder.Write("call.v2.pipeline.yaml",
               "stages: [{model: a.onnx}, {model: {path: 'parts/e*.onnx'}}]");
  folder.Write("asr/1/model.pipeline.yml", "stages: [{model: ./encoder.onnx}]");
  folder.Write("asr/2/asr.Pipeline.YAML", "stages: [{model: model.onnx}]");
  folder.Write("endless.pipeline.yaml", "&a [*a, *a]");
  for (const char* name : {"a.onnx", "b.onnx", "parts/e1.onnx", "asr/1/encoder.onnx",
                           "asr/2/model.onnx", "runnel.yaml"}) {
    folder.Write(name, "");
  }
  EXPECT_THAT(FindModelFiles(folder.Path()).value(),
              ElementsAre(IsFile("asr", 1), IsFile("asr", 2), IsFile("b", 1), IsFile("call.v2", 1),
                          IsFile("endless", 1)));
}

class ModelSourcesTest : public testing::Test {
 protected:
  ModelSourcesTest() {
    folder_.Write("models/gru.onnx", GruModel());
    folder_.Write("models/sum.onnx", SummingModel());
  }

  absl::StatusOr<std::vector<ModelSource>> Find(const std::string& models) {
    const Config config = ReadConfigFile(folder_.Write("runnel.yaml", "models:" + models)).value();
    return FindModelSources(config.models, {.plans = 5});
  }

  TemporaryFolder folder_;
};

TEST_F(ModelSourcesTest, AFolderWithARecipeIsOneModel) {
  for (const char* models :
       {" [{path: models/, recipe: dtln}]", " [models, {name: models, recipe: dtln}]"}) {
    EXPECT_THAT(Find(models).value(), ElementsAre(FieldsAre("models", 1, HasSubstr("models"), _)));
  }
  EXPECT_THAT(Find(" [models, {name: gru, recipe: gtcrn}]").value(), testing::SizeIs(2));
  folder_.Write("vad/2/model.onnx", "");
  EXPECT_THAT(Find(" [{path: vad, recipe: silero-vad}]").value(),
              ElementsAre(FieldsAre("vad", 2, testing::EndsWith("2/model.onnx"), _)));
  folder_.Write("asr/3/encoder.onnx", "");
  folder_.Write("asr/4/encoder.onnx", "");
  EXPECT_THAT(
      Find(" [{path: asr, recipe: transducer}]").value(),
      ElementsAre(FieldsAre("asr", 3, testing::EndsWith("3"), _), FieldsAre("asr", 4, _, _)));
}

TEST_F(ModelSourcesTest, AStagesSettingsStayYaml) {
  const auto sources = Find(R"(
  - {path: models, stage: [a.b=x=1, {c.d: [1, 2], e: {f: 0.5, g: {h: 1}}}]}
  - {name: gru, stage: {e.f: 0.6}})");
  EXPECT_EQ(sources.value()[0].settings.stage_settings,
            (std::map<std::string, std::string>{
                {"a.b", "x=1"}, {"c.d", "[1, 2]"}, {"e.f", "0.6"}, {"e.g", "{h: 1}"}}));
  EXPECT_THAT(ReadConfigFile(folder_.Write("a.yaml", "models: [{path: a, stage: {b: 1}}]"))
                  .status()
                  .ToString(),
              HasSubstr("STAGE.KEY=VALUE"));
}

TEST_F(ModelSourcesTest, ASettingGoesToTheModelsThatHaveItsTensor) {
  const auto sources = Find(" [{path: models, output: echo, shape: {x: any}, precision: int8}]");
  ASSERT_THAT(sources.value(), ElementsAre(FieldsAre("gru", 1, _, _), FieldsAre("sum", 1, _, _)));
  ModelOptions expected{.shapes = {{"x", {kAnySize}}}, .precision = Precision::kInt8};
  expected.limits.plans = 5;
  EXPECT_EQ(sources->at(0).settings.model, expected);
  expected.outputs = {"echo"};
  EXPECT_EQ(sources->at(1).settings.model, expected);
}

TEST_F(ModelSourcesTest, LaterEntriesReplaceListsAndOverrideByName) {
  const auto sources = Find(R"(
  - {path: models/sum.onnx, output: [echo, total], set: {a: 1, b: 2}}
  - models
  - {name: sum, output: total, set: {b: 3}})");
  const ModelOptions& options = sources.value().at(1).settings.model;
  EXPECT_THAT(options.outputs, ElementsAre("total"));
  EXPECT_THAT(options.pinned, ElementsAre(FieldsAre("a", "1"), FieldsAre("b", "3")));
  EXPECT_TRUE(sources->at(0).settings.model.pinned.empty());
}

TEST_F(ModelSourcesTest, RefusesWhatIsAmbiguousOrMatchesNothing) {
  folder_.Write("other/sum/model.onnx", SummingModel());
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\n- models\n- other", "are both version 1 of 'sum'"},
      {"\n- models\n- name: smu", "runnel.yaml:3: no path holds a model named 'smu'"},
      {" [{path: models, name: one}]", "holds several"},
      {" [{path: models, set: {sr: 1}}]", "`set: sr=1`: none of the models has"},
      {" [{path: models/sum.onnx, name: caf\xE9}]", "is not UTF-8"},
      {" []", "no model to serve"},
  };
  for (const auto& [models, message] : cases) {
    EXPECT_THAT(Find(models).status().ToString(), HasSubstr(message));
  }
}

}  // namespace
}  // namespace runnel

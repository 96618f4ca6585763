#include "config/wording.h"

#include <gmock/gmock.h>

#include "config/config.h"
#include "engine/model.h"
#include "tests/support/onnx_builder.h"
#include "tests/support/temporary_folder.h"

namespace runnel {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <class... Parts>
std::vector<std::string> Wordings(const SettingName& name, const Parts&... parts) {
  std::vector<std::string> texts;
  for (const Wording wording : {AsFlags, AsYamlKeys}) {
    const WordingScope scope(wording);
    texts.push_back(Mention(name, parts...));
  }
  texts.push_back(Mention(name, parts...));
  return texts;
}

TEST(WordingTest, EachFrontEndHasItsOwn) {
  EXPECT_THAT(Wordings(setting::kStateNone),
              ElementsAre("--state none", "`state: none`", "`StateMode::kNone`"));
  EXPECT_THAT(Wordings(setting::kOverlapAdd),
              ElementsAre("--overlap-add", "`overlap_add`", "`ModelSettings::overlap_add`"));
  EXPECT_THAT(
      Wordings(setting::kFrame, "x", 8, 2),
      ElementsAre("--frame x=8:2", "`frame: x=8:2`", R"(`ModelSettings::frames["x"] = {8, 2}`)"));
  EXPECT_THAT(Wordings(setting::kNoun), ElementsAre("flag", "setting", "option"));
  EXPECT_THAT(Wordings(setting::kFreeSize), ElementsAre("'any'", "`any`", "`kAnySize`"));
}

TEST(WordingTest, NamesStayAsTheyAre) {
  EXPECT_THAT(Wordings(setting::kStatePair, "$1", "--state"),
              ElementsAre("--state $1=--state", "`state: $1=--state`",
                          R"(`ModelOptions::state_pairs = {{"$1", "--state"}}`)"));
}

TEST(WordingTest, AConfigurationTakesWhatAMessageAdvises) {
  const WordingScope scope(AsYamlKeys);
  const auto follow = [](const std::string& advice) {
    const TemporaryFolder folder;
    const std::string text = "models:\n- path: m\n  " + advice.substr(1, advice.size() - 2);
    return Applied(ReadConfigFile(folder.Write("c.yaml", text)).value().models.at(0).settings);
  };
  const auto options = [&](const auto&... mention) { return follow(Mention(mention...)).model; };
  for (const std::string name : {"x", "input:0", "--state", "a: b", "[x] #", "*'\""}) {
    EXPECT_EQ(options(setting::kPinned, name, 0).pinned.at(name), "0");
    EXPECT_EQ(options(setting::kShape, name, "1,any").shapes.at(name), Shape({1, kAnySize}));
    EXPECT_THAT(options(setting::kStatePair, name, "h").state_pairs,
                ElementsAre(StatePair{name, "h"}));
    EXPECT_EQ(options(setting::kInitial, name, 1).initial.at(name), "1");
    EXPECT_THAT(options(setting::kOutput, name).outputs, ElementsAre(name));
    EXPECT_EQ(follow(Mention(setting::kFrame, name, 8, 2)).frames.at(name), Frame({8, 2}));
    EXPECT_EQ(follow(Mention(setting::kOverlapAdd, name, 2)).overlap_add.at(name), 2);
  }
  EXPECT_TRUE(options(setting::kPairsInOrder).pairs_in_order);
  EXPECT_EQ(options(setting::kStateCarry).state_mode, StateMode::kCarry);
  EXPECT_EQ(options(setting::kStateNone).state_mode, StateMode::kNone);
  EXPECT_EQ(options(setting::kStateOnly).state_mode, StateMode::kOnly);
  EXPECT_EQ(options(setting::kStartFromFile).hidden_start, HiddenStart::kFile);
  EXPECT_EQ(options(setting::kStartFromZero).hidden_start, HiddenStart::kZero);
  EXPECT_EQ(follow(Mention(setting::kSampleRate, 8000)).sample_rate, 8000);
}

TEST(WordingTest, AModelKeepsTheWordingThatItWasLoadedUnder) {
  OnnxBuilder onnx;
  const std::string x = onnx.Input("x", {1, 1, kAnySize});
  onnx.Output("y", onnx.Node("Conv", {x, onnx.Weights({1, 1, 4})},
                             {{"strides", Shape{2}}, {"pads", Shape{2, 0}}}));
  const auto model = [&] {
    const WordingScope scope(AsYamlKeys);
    return Model::Parse(onnx.Bytes(), {.state_mode = StateMode::kCarry}).value();
  }();
  const Tensor odd = MakeTensor({1, 1, 3}, {1, 2, 3});
  EXPECT_THAT(model->Prepare(std::vector{odd.view()}).status().ToString(),
              HasSubstr("With `state: none`,"));
}

}  // namespace
}  // namespace runnel

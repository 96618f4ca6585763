#include "pipeline/description.h"

#include "tests/support/stream_models.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

TEST(DescriptionTest, GivesWindowsAndHopsInPlaceOfTheFilesShapes) {
  const auto model = Serve(
      WeightedModel(1, 8),
      {.frames = {{"x", {8, 2}}}, .overlap_add = {{"echo", 2}}, .sample_rate = 8000}, "sum", 3);
  const auto tensor = [](const char* name, int64_t size, int64_t window, int64_t channels,
                         int64_t hop) {
    return FieldsAre(name, DataType::kFloat32, Shape{size}, std::nullopt, false, window, channels,
                     hop, Content::kTensor, 0);
  };
  EXPECT_THAT(DescriptionOf(*model),
              FieldsAre("sum", 3, model->fingerprint, ElementsAre(tensor("x", 8, 8, 1, 2)),
                        ElementsAre(tensor("echo", 2, 0, 0, 2), tensor("total", 1, 0, 0, 0)),
                        ElementsAre(tensor("state_in", 1, 0, 0, 0)), model->info().state_summary,
                        8000, false, testing::IsEmpty(), 0));
}

}  // namespace
}  // namespace runnel

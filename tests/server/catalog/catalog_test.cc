#include "server/catalog/catalog.h"

#include "pipeline/checkpoint.h"
#include "tests/support/stream_models.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

using absl::StatusCode;
using testing::IsEmpty;
using Served = std::shared_ptr<const ServedModel>;

TEST(CatalogTest, FindsTheHighestVersionOrTheOneThatWroteACheckpoint) {
  const auto first = Serve(GruModel(8, 1), {}, "gru", 1);
  const auto second = Serve(GruModel(8, 2), {}, "gru", 2);
  const std::string checkpoint = BlankCheckpoint(*first);
  Catalog catalog;
  catalog.Replace({first, Serve(SummingModel(), {}, "a", 9), second});
  EXPECT_EQ(catalog.Find("gru").value(), second);
  EXPECT_EQ(catalog.Find("gru", 1).value(), first);
  EXPECT_EQ(catalog.Find("gru", {}, checkpoint).value(), first);
  EXPECT_THAT(catalog.Find("gru", 3).status(), Fails(StatusCode::kNotFound, "2, 1"));
  EXPECT_THAT(catalog.Find("lstm").status(), Fails(StatusCode::kNotFound, "'a', 'gru'"));
  EXPECT_THAT(ReadCheckpoint(*second, checkpoint).status(),
              Fails(StatusCode::kFailedPrecondition, "other weights"));
}

TEST(CatalogTest, CheckpointsFindReplacedModels) {
  const Served old = Serve(WeightedModel(1));
  const Served reordered = Serve(WeightedModel(1), {.model = {.outputs = {"total", "echo"}}});
  const Served retrained = Serve(WeightedModel(2));
  const std::string checkpoint = BlankCheckpoint(*old);
  Catalog catalog;
  for (const Served& model : {old, reordered, retrained}) catalog.Replace({model});
  EXPECT_EQ(catalog.Find("model").value(), retrained);
  EXPECT_EQ(catalog.Find("model", 1, checkpoint, old->origin).value(), old);
  catalog.Replace({});
  EXPECT_EQ(catalog.Find("model", {}, checkpoint, reordered->origin).value(), reordered);
  EXPECT_TRUE(absl::IsNotFound(catalog.Find("model").status()));
  EXPECT_TRUE(absl::IsNotFound(catalog.Find("model", 2, checkpoint).status()));
  EXPECT_THAT(catalog.List(), IsEmpty());
}

TEST(CatalogTest, AReplacedModelGoesSomeTimeAfterItsLastStream) {
  using std::chrono::hours;
  Catalog catalog;
  std::vector<std::weak_ptr<const ServedModel>> models;
  Served in_use;
  for (const float weight : {1, 2, 3, 4, 5}) {
    const Served model = Serve(WeightedModel(weight));
    if (in_use == nullptr) in_use = model;
    models.push_back(model);
    catalog.Replace({model});
  }
  const auto alive_after = [&, start = Clock::now()](hours time) {
    catalog.ReleaseUnused(hours(2), start + time);
    std::string alive;
    for (const auto& model : models) alive += model.expired() ? '-' : '+';
    return alive;
  };
  EXPECT_EQ(alive_after(hours(1)), "+-+++");
  EXPECT_EQ(alive_after(hours(3)), "+---+");
  in_use = nullptr;
  EXPECT_EQ(alive_after(hours(4)), "+---+");
  EXPECT_EQ(alive_after(hours(5)), "----+");
}

}  // namespace
}  // namespace runnel

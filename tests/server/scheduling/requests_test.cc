// What one stream does with each kind of request.
#include <cmath>

#include "tests/support/onnx_builder.h"
#include "tests/support/stream_models.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

class RequestsTest : public testing::Test {
 protected:
  std::vector<Recorded> Answers() {
    RunAll(scheduler_);
    return stream_->answers();
  }

  std::shared_ptr<const ServedModel> model_ = Serve(SummingModel());
  Scheduler scheduler_;
  std::shared_ptr<TestStream> stream_ = TestStream::Open(scheduler_, model_);
};

TEST_F(RequestsTest, CarriesStateAndAnswersInOrder) {
  for (uint64_t i = 0; i < 3; ++i) stream_->Send({1, 2}, {1, 2}, i);
  const auto answers = Answers();
  EXPECT_THAT(stream_->Joined(kTotal), ElementsAre(3, 6, 9));
  EXPECT_EQ(answers[2].sequence, 2);
  EXPECT_EQ(answers[2].position, 2);
  EXPECT_THAT(answers[2].shapes, ElementsAre(Shape{1, 2}, Shape{1}));
  EXPECT_EQ(scheduler_.statistics().ForModel("model").chunks, 3);
}

TEST_F(RequestsTest, BadChunksAreRefusedByNameAndChangeNothing) {
  const Tensor good = MakeTensor({1, 2}, {1, 2});
  Tensor cut = good;
  cut.bytes.pop_back();
  const std::vector<std::vector<std::pair<std::string, Tensor>>> chunks = {
      {},
      {{"y", good}},
      {{"x", good}, {"x", good}},
      {{"", good}, {"", good}},
      {{"x", cut}},
      {{"x", MakeTensor({1, 3}, {1, 2, 3})}},
      {{"x", MakeTensor({1, 2}, {1, 2}, DataType::kFloat64)}},
      {{"x", MakeTensor({1, 2}, {1, NAN})}},
  };
  stream_->Submit({}, {{"x", good}});
  for (const auto& chunk : chunks) stream_->Submit({.sequence = 1}, chunk);
  stream_->Submit({.sequence = 1}, {{"", good}});
  const auto answers = Answers();
  for (size_t i = 0; i < chunks.size(); ++i) {
    EXPECT_THAT(answers[i + 1].status, Fails(StatusCode::kInvalidArgument, "'x'")) << i;
  }
  EXPECT_THAT(stream_->Joined(kTotal), ElementsAre(3, 6));
}

TEST_F(RequestsTest, RefusesChunksSentAheadOfAFailureUntilItIsSkipped) {
  stream_->Send({3e38F, 3e38F}, {1, 2}, 0);
  stream_->Send({1, 1}, {1, 2}, 1);
  stream_->Submit({.action = Action::kSkip, .sequence = 0});
  stream_->Send({1, 1}, {1, 2}, 1);
  const auto answers = Answers();
  EXPECT_FALSE(answers[0].status.ok());
  EXPECT_THAT(answers[1].status, Fails(StatusCode::kFailedPrecondition, "expected 0"));
  EXPECT_THAT(stream_->Joined(kTotal), ElementsAre(2));
}

TEST_F(RequestsTest, ResetStartsAgainAndKeepsNumbering) {
  const Tensor hundred = MakeTensor({1}, {100});
  stream_->Send({1, 2}, {1, 2}, 0);
  stream_->Submit({.action = Action::kReset, .sequence = 1}, {{"no_such_state", hundred}});
  stream_->Submit({.action = Action::kReset, .sequence = 1}, {{"state_in", hundred}});
  stream_->Send({1, 2}, {1, 2}, 2);
  const auto answers = Answers();
  EXPECT_FALSE(answers[1].status.ok());
  EXPECT_EQ(answers[3].position, 0);
  EXPECT_THAT(stream_->Joined(kTotal), ElementsAre(3, 103));
}

TEST_F(RequestsTest, CloseAnswersFirstAndCancelDoesNot) {
  const auto cancelled = TestStream::Open(scheduler_, model_);
  stream_->Send({1, 2}, {1, 2});
  cancelled->Send({1, 2}, {1, 2});
  scheduler_.Close(stream_->stream());
  scheduler_.Cancel(cancelled->stream());
  EXPECT_FALSE(stream_->Send({1, 2}, {1, 2}));
  EXPECT_TRUE(Answers().at(0).status.ok());
  EXPECT_TRUE(stream_->ending().value().status.ok());
  EXPECT_EQ(cancelled->answers().at(0).status.code(), StatusCode::kCancelled);
  EXPECT_EQ(cancelled->ending().value().status.code(), StatusCode::kCancelled);
  EXPECT_EQ(scheduler_.statistics().streams_open, 0);
  EXPECT_EQ(model_.use_count(), 1);
}

TEST_F(RequestsTest, APausedStreamWaits) {
  scheduler_.SetPaused(stream_->stream(), true);
  stream_->Send({1, 2}, {1, 2});
  EXPECT_TRUE(Answers().empty());
  scheduler_.SetPaused(stream_->stream(), false);
  EXPECT_EQ(Answers().size(), 1);
}

}  // namespace
}  // namespace runnel

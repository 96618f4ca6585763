// The scheduler under a budget that only charges count against, so that every number is exact.
#include <memory>
#include <vector>

#include "server/scheduling/waiting_room.h"
#include "tests/support/onnx_builder.h"
#include "tests/support/stream_models.h"
#include "tests/support/test_stream.h"

namespace runnel {
namespace {

class MemoryLimitTest : public testing::Test {
 protected:
  static constexpr int64_t kStateFloats = 25'000;
  static constexpr int64_t kStateBytes = kStateFloats * sizeof(float);

  static std::string LargeStateModel(int64_t floats = kStateFloats) {
    OnnxBuilder model;
    const std::string state =
        model.Node("Add", {model.Input("state_in", {floats}), model.Input("x", {1})});
    model.Output("most", model.Node("ReduceMax", {state}), Shape{1});
    model.Output("state_out", state, Shape{floats});
    return model.Bytes();
  }

  // Leaves no room for large work.
  MemoryCharge Fill() {
    MemoryCharge charge(budget_, MemoryUse::kWorking);
    charge.Settle(budget_->Room(MemoryLevel::kLargeWork));
    return charge;
  }

  void RunAfter(Clock::duration time) {
    fake_now += time;
    scheduler_.Sweep();
    RunAll(scheduler_);
  }

  const std::shared_ptr<MemoryBudget> budget_ = std::make_shared<MemoryBudget>(100 * kStateBytes);
  Scheduler scheduler_{{.memory = budget_, .now = [] { return fake_now; }}};
  const std::shared_ptr<const ServedModel> model_ = Serve(LargeStateModel());
};

TEST_F(MemoryLimitTest, AFullServerRefusesNewStreamsAndServesTheOthersWithCheckpoints) {
  std::vector<std::shared_ptr<TestStream>> streams;
  absl::Status refusal;
  while (auto stream = TestStream::Open(scheduler_, model_, {.checkpoint_interval = 1}, &refusal)) {
    streams.push_back(stream);
    ASSERT_LT(streams.size(), 80);
  }
  EXPECT_GT(streams.size(), 75);
  EXPECT_THAT(refusal, Fails(absl::StatusCode::kResourceExhausted, "no memory for another stream"));

  for (const auto& stream : streams) {
    for (const float value : {1.0F, 2.0F}) stream->Send({value});
  }
  RunAll(scheduler_);
  for (const auto& stream : streams) {
    EXPECT_EQ(stream->Joined(0), (Floats{1, 3}));
    EXPECT_GT(stream->answers().back().checkpoint.size(), kStateBytes);
    scheduler_.Close(stream->stream());
  }
  EXPECT_LT(scheduler_.statistics().ForModel("model").batch_size.Quantile(1), 8);
  RunAll(scheduler_);
  EXPECT_EQ(budget_->used(), 0);
  EXPECT_NE(TestStream::Open(scheduler_, model_), nullptr);
}

TEST_F(MemoryLimitTest, AStreamThatGoesOnGetsInForAsLongAsItsChunkCouldRun) {
  const auto opens = [&](int64_t floats, bool goes_on) {
    return TestStream::Open(scheduler_, Serve(LargeStateModel(floats)), {.goes_on = goes_on});
  };
  MemoryCharge used(budget_, MemoryUse::kWorking);
  used.Settle(budget_->At(MemoryLevel::kNewStreams));
  EXPECT_FALSE(opens(1, false));
  EXPECT_FALSE(opens(kStateFloats, true));
  EXPECT_TRUE(opens(2200, true));
  used.Settle(budget_->At(MemoryLevel::kSmallWork));
  EXPECT_FALSE(opens(2200, true));
  EXPECT_TRUE(opens(1, true));
}

TEST_F(MemoryLimitTest, ALargeChunkWaitsForMemoryWhileSmallOnesGoOn) {
  const auto large = TestStream::Open(scheduler_, model_);
  const auto small = TestStream::Open(scheduler_, Serve(SummingModel({1}), {}, "small"));
  MemoryCharge full = Fill();
  large->Send({1});
  small->Send({1});
  RunAfter(WaitingRoom::kPatience / 2);
  EXPECT_TRUE(large->answers().empty());
  EXPECT_EQ(small->Joined(kTotal), Floats{1});
  full.Release();
  RunAfter({});
  EXPECT_EQ(large->Joined(0), Floats{1});
}

TEST_F(MemoryLimitTest, AChunkThatGetsNoMemoryIsRefusedAndChangesNothing) {
  const auto stream = TestStream::Open(scheduler_, model_);
  MemoryCharge full = Fill();
  stream->Send({1});
  RunAfter({});
  RunAfter(WaitingRoom::kPatience);
  EXPECT_THAT(stream->answers().at(0).status,
              Fails(absl::StatusCode::kResourceExhausted, "no memory for this command"));
  full.Release();
  stream->Send({5}, {}, 0);
  RunAfter({});
  EXPECT_EQ(stream->Joined(0), Floats{5});
}

TEST_F(MemoryLimitTest, AChunkThatCanNeverFitIsRefusedAtOnce) {
  const auto stream = TestStream::Open(scheduler_, Serve(SummingModel({50 * kStateFloats})));
  stream->Send(Floats(50 * kStateFloats));
  RunAll(scheduler_);
  EXPECT_TRUE(absl::IsResourceExhausted(stream->answers().at(0).status));
}

TEST_F(MemoryLimitTest, AWaitingStreamCanBeCancelledOrDrained) {
  const auto cancelled = TestStream::Open(scheduler_, model_);
  const auto drained = TestStream::Open(scheduler_, model_);
  const MemoryCharge full = Fill();
  cancelled->Send({1});
  drained->Send({1});
  RunAfter({});
  scheduler_.Cancel(cancelled->stream());
  scheduler_.Drain();
  RunAfter({});
  EXPECT_TRUE(cancelled->ending());
  EXPECT_FALSE(drained->ending());
  RunAfter(WaitingRoom::kGrace);
  EXPECT_TRUE(absl::IsCancelled(drained->answers().at(0).status));
  EXPECT_GT(drained->ending().value().checkpoint.size(), kStateBytes);
}

}  // namespace
}  // namespace runnel

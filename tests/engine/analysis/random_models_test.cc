// Runnel never forgets in silence: a random model is refused, stands alone by one of the rules in
// docs/streaming.md, or gives what one long run does.
#include "tests/engine/analysis/random_models.h"

#include <absl/strings/match.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "tests/support/layers.h"
#include "tests/support/model_calls.h"

namespace runnel {
namespace {

constexpr uint32_t kRandomModels = 400;

class RandomModelCheck {
 public:
  RandomModelCheck(uint32_t seed, const ModelLimits& limits)
      : random_(seed), bytes_(random_.Write(/*as_reference=*/false).Bytes()), limits_(limits) {}

  // Returns what became of the model by default.
  std::string Run() const {
    SCOPED_TRACE(random_.Text());
    const auto model = Load(StateMode::kFind);
    if (!model.ok()) return FollowAdvice(model.status());
    if ((*model)->info().state.empty()) {
      EXPECT_TRUE(MayStandAlone()) << (*model)->info().state_summary;
      return "alone";
    }
    ExpectOneLongRun(**model);
    return "carried";
  }

 private:
  absl::StatusOr<std::shared_ptr<const Model>> Load(StateMode mode) const {
    return Model::Parse(bytes_, {.state_mode = mode, .limits = limits_});
  }

  bool MayStandAlone() const {
    if (!random_.LooksBack()) return true;
    const bool is_fixed = random_.steps != kAnySize;
    const bool has_one_answer = random_.returns_last || random_.steps == random_.Stride();
    if (is_fixed && has_one_answer && random_.steps > 1) return true;
    return random_.LooksAhead() && (is_fixed || !random_.HasForwardCell() ||
                                    random_.Has(RandomLayer::Kind::kBidirectional));
  }

  bool CanBeCarried() const {
    return !random_.LooksAhead() && !random_.Has(RandomLayer::Kind::kMaskedAttention);
  }

  std::string FollowAdvice(const absl::Status& refusal) const {
    const std::string text(refusal.message());
    SCOPED_TRACE(text);
    if (absl::IsResourceExhausted(refusal)) {
      EXPECT_NE(limits_, ModelLimits());
      return "past a limit";
    }
    const auto advises = [&](const char* flag) { return absl::StrContains(text, flag); };
    EXPECT_TRUE(advises("StateMode::kNone") || advises("StateMode::kOnly"));
    EXPECT_TRUE(random_.LooksBack());
    for (const auto& [flag, mode] : {std::pair{"StateMode::kNone", StateMode::kNone},
                                     {"StateMode::kOnly", StateMode::kOnly}}) {
      const auto model = Load(mode);
      if (!advises(flag) || absl::IsResourceExhausted(model.status())) continue;
      EXPECT_TRUE(model.ok()) << model.status();
    }
    const auto carried = Load(StateMode::kCarry);
    if (absl::IsResourceExhausted(carried.status())) return "past a limit";
    EXPECT_EQ(carried.ok(), advises("StateMode::kCarry")) << carried.status();
    if (!carried.ok()) {
      EXPECT_FALSE(CanBeCarried());
      return "cannot be carried";
    }
    ExpectOneLongRun(**carried);
    return "carried on request";
  }

  void ExpectOneLongRun(const Model& model) const {
    const int64_t stride = random_.Stride();
    Sizes lengths(5, random_.steps);
    if (random_.steps == kAnySize) lengths = {3 * stride, stride, 9 * stride, 2 * stride, stride};
    int64_t total = 0;
    for (const int64_t length : lengths) total += length;
    const Tensor x = NoiseTensor({total, 1, kWidth});
    const Tensor whole = RunOne(*LoadOrThrow(random_.Write(/*as_reference=*/true), kAsIs), {x})[0];

    StreamState state = model.NewState();
    int64_t start = 0;
    for (const int64_t length : lengths) {
      const Tensors chunk = {SliceTensor(x, 0, start, length)};
      if (absl::IsResourceExhausted(model.Prepare(ViewsOf(chunk)).status())) return;
      const int64_t answers = random_.returns_last ? 1 : length / stride;
      start += length;
      ASSERT_LT(RelativeError(RunOne(model, chunk, state)[0],
                              SliceTensor(whole, 0, start / stride - answers, answers)),
                1e-5)
          << "at step " << start << ": " << model.info().state_summary;
    }
  }

  const RandomModel random_;
  const std::string bytes_;
  const ModelLimits limits_;
};

TEST(RandomModelsTest, NoneForgetsInSilence) {
  std::map<std::string, uint32_t> outcomes;
  for (uint32_t seed = 0; seed < kRandomModels; ++seed)
    ++outcomes[RandomModelCheck(seed, {}).Run()];
  for (const char* outcome : {"alone", "carried", "carried on request", "cannot be carried"}) {
    EXPECT_GT(outcomes[outcome], kRandomModels / 30) << outcome;
  }
}

// The budgets lie on both sides of what the smallest trial needs, and of what the longest does.
TEST(RandomModelsTest, NoneForgetsWhenTrialsAreTooCostly) {
  std::map<std::string, uint32_t> outcomes;
  for (uint32_t seed = 0; seed < kRandomModels; ++seed) {
    const ModelLimits limits = {.memory_bytes = int64_t{20'000} + int64_t{seed % 50} * 4000};
    ++outcomes[RandomModelCheck(seed, limits).Run()];
  }
  for (const char* outcome : {"past a limit", "carried", "carried on request"}) {
    EXPECT_GT(outcomes[outcome], kRandomModels / 30) << outcome;
  }
}

}  // namespace
}  // namespace runnel

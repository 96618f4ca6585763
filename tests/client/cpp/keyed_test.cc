// The C++ client's keyed call, against real servers.
#include "client/cpp/keyed.h"

#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <deque>
#include <optional>

#include "tests/support/server_process.h"
#include "tests/support/stream_models.h"
#include "tests/support/temporary_folder.h"

namespace runnel::client {
namespace {

class KeyedTest : public testing::Test {
 protected:
  KeyedEvent Adding(float value, std::string_view key, std::optional<int64_t> offset = {}) {
    static constexpr int64_t kRow[] = {1, 2};
    return {key, offset, {{"x", View(rows_.emplace_back(std::vector<float>{value, 0}), kRow)}}};
  }

  // For each event, its outcome and any total.
  std::vector<std::string> Send(const std::vector<KeyedEvent>& events) {
    const auto results = keyed_.Send(events);
    if (!results.ok()) return {absl::StatusCodeToString(results.status().code())};
    std::vector<std::string> texts;
    for (const KeyedResult& result : *results) {
      std::string& text = texts.emplace_back(kOutcomeNames[static_cast<size_t>(result.outcome)]);
      EXPECT_EQ(result.error.ok(), result.outcome != Outcome::kFailed);
      if (result.outputs.empty()) continue;
      const float total = *reinterpret_cast<const float*>(result.outputs.at("total").bytes.data());
      text += " " + std::to_string(std::lround(total));
    }
    return texts;
  }

  TemporaryFolder folder_;
  const std::string model_ = folder_.Write("sum.onnx", SummingModel());
  // No outgoing connection takes a port of this address, so a server can have its port again.
  std::optional<ServerProcess> server_{std::vector<std::string>{model_, "--listen", "127.0.0.2:0"}};
  Keyed keyed_{Client::Connect({.addresses = {server_->address()}}).value(), {.model = "sum"}};
  std::deque<std::vector<float>> rows_;
};

TEST_F(KeyedTest, RunsEachKeysEventsInOrderAndFailsABadOneAlone) {
  KeyedEvent misshapen = Adding(1, "b", 2);
  misshapen.inputs[0].tensor.shape = misshapen.inputs[0].tensor.shape.first(1);
  EXPECT_THAT(Send({Adding(1, "a", 1), Adding(5, "b", 1), Adding(NAN, "a", 2), misshapen,
                    Adding(1, "\xff", 1), Adding(2, "a", 7), Adding(9, "a", 7)}),
              testing::ElementsAre("started 1", "started 5", "failed", "failed", "failed",
                                   "applied 3", "late"));
  EXPECT_THAT(Send({Adding(1, "b")}), testing::ElementsAre("applied 6"));
  EXPECT_THAT(Send({Adding(1, "b"), Adding(1, "b", 9)}), testing::ElementsAre("INVALID_ARGUMENT"));
}

TEST_F(KeyedTest, GetsSetsListsAndDeletes) {
  Send({Adding(4, "a", 3), Adding(1, "b", 3)});
  KeyState state = keyed_.Get({"a", "none"}).value().at("a");
  EXPECT_EQ(state.offset, 3);
  EXPECT_EQ(state.position, 1);
  ASSERT_TRUE(keyed_.Set({{"whole", state}, {"part", {.state = state.state}}, {"b", {}}}).ok());
  EXPECT_THAT(Send({Adding(1, "whole", 3), Adding(1, "whole", 4), Adding(1, "part", 1),
                    Adding(1, "b", 3), Adding(2, "b", 4)}),
              testing::ElementsAre("late", "applied 5", "applied 5", "late", "applied 2"));
  EXPECT_EQ(keyed_.Delete({"a", "none"}).value(), 1);
  EXPECT_THAT(keyed_.List().value(), testing::ElementsAre("b", "part", "whole"));
}

TEST_F(KeyedTest, SaysOnceThatAServerHasLostItsKeys) {
  Send({Adding(1, "a", 1)});
  const std::string address = server_->address();
  server_->Signal(SIGKILL);
  server_->Wait();
  server_.emplace(std::vector<std::string>{model_, "--listen", address});
  EXPECT_THAT(Send({Adding(2, "a", 2)}), testing::ElementsAre("DATA_LOSS"));
  EXPECT_THAT(Send({Adding(2, "a", 2)}), testing::ElementsAre("started 2"));
}

}  // namespace
}  // namespace runnel::client

#include "server/scheduling/ready_queue.h"

#include <gmock/gmock.h>

#include <deque>
#include <map>
#include <string>

namespace runnel {
namespace {

using testing::ElementsAre;

struct Kind {
  size_t model = 0;
  bool established = false;
  int64_t turns_in_a_row = 0;
  int64_t multiply_adds = 1;
};

class ReadyQueueTest : public testing::Test {
 protected:
  // A stream for each letter.
  void Push(const std::string& letters, Kind kind = {}) {
    for (const char letter : letters) {
      Stream& stream = streams_.emplace_back();
      stream.group = kind.model;
      stream.established = kind.established;
      stream.turns_in_a_row = kind.turns_in_a_row;
      stream.multiply_adds = kind.multiply_adds;
      letters_[&stream] = letter;
      queue_.Push(stream);
    }
  }

  std::vector<std::string> Batches(const BatchBounds& bounds) {
    std::vector<std::string> batches;
    while (queue_.size() > 0) {
      std::vector<Turn> turns;
      queue_.Take(bounds, turns);
      std::string& batch = batches.emplace_back();
      for (const Turn& turn : turns) batch += letters_[turn.stream];
    }
    return batches;
  }

  std::deque<Stream> streams_;
  std::map<const Stream*, char> letters_;
  ReadyQueue queue_;
};

TEST_F(ReadyQueueTest, ModelsTakeTurns) {
  Push("abcde");
  Push("xyz", {.model = 1});
  EXPECT_THAT(Batches({.streams = 2, .multiply_adds = 100}),
              ElementsAre("ab", "xy", "cd", "z", "e"));
}

TEST_F(ReadyQueueTest, WokenAndBackloggedStreamsAlternateAndShareOnlyASmallBatch) {
  Push("ABCD", {.turns_in_a_row = 1});
  Push("abcd");
  EXPECT_THAT(Batches({.streams = 3, .multiply_adds = 100}), ElementsAre("abc", "ABC", "dD"));
}

TEST_F(ReadyQueueTest, ABatchEndsAtAWholeStepOnceItHasItsWorkOrItsThreadsShare) {
  Push("abcdefg", {.multiply_adds = 40});
  EXPECT_THAT(Batches({.streams = 8, .multiply_adds = 100, .step = 2}), ElementsAre("abcd", "efg"));
  Push("abcdefghi");
  EXPECT_THAT(Batches({.streams = 8, .multiply_adds = 100, .step = 2, .threads = 2}),
              ElementsAre("abcdef", "gh", "i"));
}

TEST_F(ReadyQueueTest, EstablishedStreamsGoFirstAndOthersFillTheirLastBatch) {
  Push("xyz");
  Push("ABC", {.established = true});
  EXPECT_THAT(Batches({.streams = 2, .multiply_adds = 100}), ElementsAre("AB", "Cx", "yz"));
}

TEST_F(ReadyQueueTest, OthersWaitOneBatchIfFewAndNeverForEver) {
  Push("ABC", {.established = true});
  Push("x");
  EXPECT_THAT(Batches({.streams = 1, .multiply_adds = 100}), ElementsAre("A", "x", "B", "C"));
  Push(std::string(40, 'A'), {.established = true});
  Push("x", {.established = true, .turns_in_a_row = 32});
  EXPECT_EQ(Batches({.streams = 1, .multiply_adds = 100}).at(31), "x");
}

}  // namespace
}  // namespace runnel

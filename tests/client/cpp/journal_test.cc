// The journal against a model of a server, which can be made to go at any moment.
#include "client/cpp/journal.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace runnel::client {
namespace {

// Keeps the protocol of runnel.proto. Its state, and each result, is the text of all chunks that
// it has run. It refuses the chunk "!".
class ModelServer {
 public:
  std::deque<v1::Command> inbox;
  std::deque<v1::Event> outbox;

  void Step() {
    const v1::Command command = inbox.front();
    inbox.pop_front();
    if (command.has_open()) {
      state_ = command.open().checkpoint().empty() ? ">" : command.open().checkpoint();
      outbox.emplace_back().mutable_opened()->set_next_sequence(expected());
    } else if (command.has_take_checkpoint()) {
      Save(*outbox.emplace_back().mutable_checkpoint());
    } else if (command.has_close()) {
      Save(*outbox.emplace_back().mutable_closed()->mutable_checkpoint());
    } else {
      Run(command.chunk().sequence(), command.chunk().inputs(0).data());
    }
  }

 private:
  uint64_t expected() const { return state_.size() - 1; }

  void Save(v1::Checkpoint& checkpoint) const {
    checkpoint.set_next_sequence(expected());
    checkpoint.set_data(state_);
  }

  void Run(uint64_t sequence, const std::string& chunk) {
    if (sequence != expected() || chunk == "!") {
      v1::Failure& failure = *outbox.emplace_back().mutable_failure();
      failure.set_code(static_cast<int>(absl::StatusCode::kInvalidArgument));
      return failure.set_sequence(sequence);
    }
    state_ += chunk;
    v1::Result& result = *outbox.emplace_back().mutable_result();
    result.set_sequence(sequence);
    result.add_outputs()->set_data(state_);
  }

  std::string state_;
};

class Simulation {
 public:
  Simulation(unsigned seed, int interval)
      : random_(seed), journal_({.checkpoint_interval = interval}) {}

  void Run() {
    while (!closed_) {
      const unsigned dice = random_() % 100;
      if (dice < 15) {
        Use();
      } else if (dice < 40) {
        Write();
      } else if (dice < 65) {
        if (!server_.inbox.empty()) server_.Step();
      } else if (dice < 98) {
        if (!server_.outbox.empty()) Read();
      } else if (journal_.resumable()) {
        dice == 98 ? journal_.Leave() : Reconnect();
      }
    }
    EXPECT_EQ(answers_, expected_);
  }

 private:
  void Use() {
    if (!journal_.ever_opened() || journal_.unanswered() >= 6) return;
    if (expected_.size() == 40) return journal_.RequestClose(false, {});
    const char chunk = random_() % 6 == 0 ? '!' : static_cast<char>('a' + random_() % 26);
    ASSERT_TRUE(
        journal_.AddChunk({{.tensor = {.bytes = std::as_bytes(std::span(&chunk, 1))}}}).ok());
    failure_due_ = failure_due_ || chunk == '!';
    if (!failure_due_) state_ += chunk;
    expected_.push_back(failure_due_ ? "refused" : state_);
    if (random_() % 10 == 0) journal_.RequestCheckpoint();
  }

  void Write() {
    if (const v1::Command* command = journal_.Peek()) {
      server_.inbox.push_back(*command);
      journal_.MarkSent(*command);
    }
  }

  void Read() {
    v1::Event event = server_.outbox.front();
    server_.outbox.pop_front();
    if (event.has_opened()) journal_.OnOpened(event.opened());
    if (event.has_checkpoint()) journal_.OnCheckpoint(*event.mutable_checkpoint());
    if (event.has_result() && journal_.OnResult(event.result().sequence())) {
      answers_.push_back(event.result().outputs(0).data());
    }
    if (event.has_failure()) {
      const size_t refused = journal_.OnFailure(event.failure()).value().size();
      answers_.insert(answers_.end(), refused, "refused");
      failure_due_ = failure_due_ && refused == 0;
      journal_.Recover();
    }
    if (event.has_closed()) {
      journal_.OnCheckpoint(*event.mutable_closed()->mutable_checkpoint());
      closed_ = !journal_.leaving();
      Reconnect();
    }
  }

  void Reconnect() {
    server_ = {};
    journal_.Rewind();
  }

  std::mt19937 random_;
  Journal journal_;
  ModelServer server_;
  std::string state_ = ">";
  std::vector<std::string> expected_;
  std::vector<std::string> answers_;
  bool failure_due_ = false;
  bool closed_ = false;
};

TEST(Journal, EachChunkIsAnsweredOnceWhateverHappensToServers) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Simulation(seed, static_cast<int>(seed % 5)).Run();
  }
}

int ChunksBeforeACheckpoint(size_t state_bytes, size_t chunk_bytes) {
  Journal journal({.checkpoint = std::string(state_bytes, 's'), .checkpoint_interval = 32});
  journal.OnOpened({});
  const std::vector<std::byte> bytes(chunk_bytes);
  while (!journal.checkpoint_due() && journal.AddChunk({{.tensor = {.bytes = bytes}}}).ok()) {
  }
  return static_cast<int>(journal.unanswered());
}

TEST(Journal, CheckpointsFollowTheSizesOfStateAndChunks) {
  EXPECT_EQ(ChunksBeforeACheckpoint(1000, 2000), 32);
  EXPECT_EQ(ChunksBeforeACheckpoint(1000, 600'000), 2);
  EXPECT_EQ(ChunksBeforeACheckpoint(200'000, 10'000), 80);
  EXPECT_EQ(ChunksBeforeACheckpoint(200'000, 10), 256);
}

}  // namespace
}  // namespace runnel::client

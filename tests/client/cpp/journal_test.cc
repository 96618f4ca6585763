// When the journal asks for checkpoints. See ../test_journals.py for the rest.
#include "client/cpp/journal.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace runnel::client {
namespace {

int ChunksBeforeACheckpoint(size_t state_bytes, size_t chunk_bytes) {
  Journal journal({.checkpoint_interval = 32});
  journal.Offer(v1::ACCEPT_UNSPECIFIED);
  journal.OnOpened({});
  v1::Checkpoint first;
  first.set_data(std::string(state_bytes, 's'));
  journal.OnCheckpoint(first);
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

// What a server accepts. Limits on one model are in ModelOptions.
#pragma once

#include <chrono>
#include <cstdint>

namespace runnel {

struct Limits {
  // The whole process's: see MemoryBudget. Zero means most of what its container or machine has.
  int64_t memory = 0;
  // Open streams, over all models and protocols.
  int64_t streams = 100'000;
  // One request message.
  int64_t message_bytes = int64_t{16} << 20;
  // Commands, or chunks, in one request message.
  int64_t message_commands = 65'536;
  // The results of one chunk, or of one unary call.
  int64_t result_bytes = int64_t{64} << 20;
  // Requests not yet answered and answers not yet read, for one call and for all. Past either, the
  // server stops reading, and flow control holds the client back.
  int64_t call_queued_bytes = int64_t{16} << 20;
  int64_t queued_bytes = int64_t{1} << 30;
  // A stream that gets no command for this long is closed, with a checkpoint. Zero means never.
  std::chrono::milliseconds idle_timeout = std::chrono::minutes(10);
  // A stream lags when its chunks wait this long. When the workers are always busy and many streams
  // lag, the server is overloaded: it refuses new streams and hands some back. Zero means never.
  std::chrono::milliseconds overload_wait{10};
  // How far the mean stream may fall behind before an excess that cannot move is handed back.
  std::chrono::milliseconds shared_delay{1500};
  // The longest that a worker waits for a fuller batch, which it does only while many streams keep
  // a pace of their own. Zero means never.
  std::chrono::milliseconds batch_wait{3};

  bool operator==(const Limits&) const = default;
};

}  // namespace runnel

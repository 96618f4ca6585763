// Keeps the process within its memory limit where asking first cannot.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "server/memory/budget.h"
#include "server/rpc/protocol.h"

namespace runnel {

// gRPC gathers each message whole before the server sees it, and answers stay until clients read
// them. So a thread measures the process, the more often the nearer it is to the limit. It frees
// what no one uses, and then ends the calls that hold most. `host` must outlive it.
class MemoryGuard {
 public:
  explicit MemoryGuard(ProtocolHost& host);

 private:
  void Watch(const std::stop_token& stop);
  void Reclaim(bool everything);
  void CutCallsThatDoNotRead();
  void CutLargestCalls();

  ProtocolHost& host_;
  MemoryBudget& budget_;
  Clock::time_point next_reclaim_;
  Clock::time_point next_trim_;
  // Zero once what those cuts freed has been given back.
  int64_t resident_at_cuts_ = 0;
  int64_t loads_refused_ = 0;
  std::jthread thread_;
};

}  // namespace runnel

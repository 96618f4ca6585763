// Keeps the process within its memory limit where asking first cannot.
#pragma once

#include <cstdint>
#include <thread>

#include "server/memory/budget.h"
#include "server/rpc/protocol.h"

namespace runnel {

// gRPC gathers each message whole before the server sees it, and answers stay until clients read
// them. So one thread measures the process, the more often the nearer it is to the limit, and ends
// the calls that hold most. Another frees what no one uses, which takes too long for the first.
class MemoryGuard {
 public:
  // `host` must outlive it, and listens on `port`.
  MemoryGuard(ProtocolHost& host, int port);

 private:
  void Watch(const std::stop_token& stop);
  // Aims to free `times` the excess. See Shortage.
  void CutLargestCalls(int64_t times, Clock::time_point short_since);

  void Reclaim(const std::stop_token& stop);
  void DropPlansAndModels(bool everything);
  void CutSlowCalls();
  void CloseIdleConnections();

  ProtocolHost& host_;
  MemoryBudget& budget_;
  const int port_;
  std::jthread watcher_;
  std::jthread reclaimer_;
};

}  // namespace runnel

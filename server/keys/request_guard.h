// Keeps one keyed request within the server's limits.
#pragma once

#include <atomic>
#include <cstdint>

#include "pipeline/keys/event_runner.h"
#include "server/memory/budget.h"
#include "server/rpc/protocol.h"

namespace runnel {

class RequestGuard final : public EventGuard {
 public:
  RequestGuard(ProtocolHost& host, const std::atomic<bool>& abandoned)
      : host_(host), abandoned_(abandoned), charge_(host.scheduler.memory(), MemoryUse::kWorking) {}

  // Sets memory aside until the request is over.
  absl::Status Reserve(int64_t bytes);
  absl::Status Supervise(const std::function<absl::Status()>& work) override;
  absl::Status Allow(int64_t output_bytes) override;

  // Whether the runner now keeps more than an idle thread should, or was cut off halfway.
  bool spoilt_runner() const { return spoilt_runner_; }

 private:
  absl::Status Interruption() const;

  ProtocolHost& host_;
  const std::atomic<bool>& abandoned_;
  MemoryCharge charge_;
  int64_t reserved_for_outputs_ = 0;
  bool spoilt_runner_ = false;
};

}  // namespace runnel

// Serves the requests of KeyService, within the server's limits.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "pipeline/keys/event_runner.h"
#include "pipeline/keys/record_store.h"
#include "runnel/v1/runnel.pb.h"
#include "server/clock.h"
#include "server/rpc/protocol.h"

namespace runnel {

// One call, on the thread that serves it.
struct KeyCallContext {
  const std::string& caller;
  // True once no one waits for the answer.
  const std::atomic<bool>& abandoned;
  std::optional<EventRunner>& runner;
  Clock::time_point read_at;
};

// Safe to use from any thread. Its methods block.
class KeyService {
 public:
  // With a null `store`, keys live in this process's memory.
  KeyService(ProtocolHost& host, RecordStore* store, std::chrono::milliseconds expiry);

  absl::Status Serve(const v1::SendEventsRequest& request, KeyCallContext call,
                     v1::SendEventsResponse& response);
  absl::Status Serve(const v1::GetKeysRequest& request, KeyCallContext call,
                     v1::GetKeysResponse& response);
  absl::Status Serve(const v1::SetKeysRequest& request, KeyCallContext call,
                     v1::SetKeysResponse& response);
  absl::Status Serve(const v1::DeleteKeysRequest& request, KeyCallContext call,
                     v1::DeleteKeysResponse& response);
  absl::Status Serve(const v1::ListKeysRequest& request, KeyCallContext call,
                     v1::ListKeysResponse& response);

 private:
  KeySpace KeysOf(const std::string& model, const KeyCallContext& call) const;
  bool ResizeOwnStore(int64_t bytes);

  ProtocolHost& host_;
  // Under the lock of the store.
  MemoryCharge own_charge_;
  const std::unique_ptr<RecordStore> own_store_;
  RecordStore& store_;
  const std::chrono::milliseconds expiry_;
};

}  // namespace runnel

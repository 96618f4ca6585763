// What the adapter tells a client whose request it cannot run.
#pragma once

#include <absl/status/status.h>

#include <chrono>

#include "server/rpc/protocol.h"
#include "server/triton/inference.h"

namespace runnel::triton {

// Finishes a request, and reports an error that the stream layer has not seen. `stream` is its
// sequence's, if that is open.
void FinishRequest(ProtocolHost& host, Inference& inference, const absl::Status& status,
                   Stream* stream = nullptr);
// The same for a request that the stream layer never saw. Counts the error for its model too.
void Refuse(ProtocolHost& host, Inference& inference, const absl::Status& error,
            Stream* stream = nullptr);

absl::Status Draining();
// A request that a drain cut short was not applied, and can go to another replica.
absl::Status ForCaller(const ProtocolHost& host, const absl::Status& answer);
absl::Status UnknownSequence(const Inference& inference);
absl::Status ExpiredSequence(const Inference& inference, std::chrono::milliseconds idle_time);
absl::Status BehindFailure(const Inference& inference);
absl::Status OtherVersion(const Inference& inference, int64_t version);

// With a shared store.
absl::Status SequenceIsHeld(const Inference& inference);
absl::Status LostSequence(const Inference& inference);
absl::Status RemovedSequence(const Inference& inference);
absl::Status DamagedSequence(const Inference& inference);
// As UnknownSequence, soon after the store has lost all its contents.
absl::Status FlushedSequence(const Inference& inference);
// Puts the sequence's name in front of an error's message.
absl::Status AboutSequence(const Inference& inference, const absl::Status& error);
absl::Status AlreadyApplied(const Inference& inference);
absl::Status ReusedRequestId(const Inference& inference);

}  // namespace runnel::triton

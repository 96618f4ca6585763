// Between a WebSocket's messages and the stream layer's types.
#pragma once

#include <absl/status/status.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pipeline/served_model.h"
#include "server/scheduling/request.h"
#include "server/web/incoming.h"
#include "server/web/json_outputs.h"
#include "server/web/stream_query.h"

namespace runnel {

// Holds all that it views.
struct SocketRequest : Request {
  Incoming message;
  Shape shape;
  std::vector<Tensor> tensors;
  // For a checkpoint that no one has asked for: why the stream should move.
  std::string notice;
};

struct SocketClose {
  bool pads = false;
  bool wants_checkpoint = false;
};

// Both read `request.message`, and leave what is wrong with it in `request.refusal`.
void ReadBinaryMessage(const ServedModel& model, Encoding encoding, SocketRequest& request);
// For a close, `request` is its padding.
std::optional<SocketClose> ReadTextMessage(const ServedModel& model, Encoding encoding,
                                           const std::shared_ptr<MemoryBudget>& budget,
                                           SocketRequest& request);
// Takes what CheckpointMessage has written.
absl::Status ReadCheckpointMessage(const Incoming& message,
                                   const std::shared_ptr<MemoryBudget>& budget, v1::Open& open);

std::string ResultMessage(std::span<const JsonOutput> outputs, const Answer& answer);
std::string CheckpointMessage(const ServedModel& model, uint64_t next_sequence,
                              std::string_view checkpoint, const std::string& notice = "");

}  // namespace runnel

// Decides whether, and how, a live stream goes on with a model that did not write its checkpoint.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "pipeline/on_update.h"
#include "pipeline/origin.h"
#include "pipeline/served_model.h"

namespace runnel {

// From a checkpoint's model to another. The numbers are those of the wire API's Accept.
enum class Distance : uint8_t {
  kIdentical,
  kSameWeights,  // And the same precision and layout, and inputs that suit the stream.
  kUpdate,
};

// What a client says when it resumes a stream by itself.
struct Resume {
  // The furthest that it will go.
  Distance accept = Distance::kIdentical;
  // Unset where release 0.1.0 wrote the checkpoint.
  std::optional<Origin> origin;
  // The first number whose answer it does not have.
  uint64_t next_answer = 0;
};

struct Verdict {
  absl::Status refusal;
  // Set at Distance::kUpdate: what it brings, or would if the client accepted it.
  std::optional<OnUpdate> update;
};

// Reads only the checkpoint's fingerprint.
Distance DistanceTo(const ServedModel& model, std::string_view checkpoint,
                    const std::optional<Origin>& origin);

Verdict Judge(const ServedModel& model, std::string_view checkpoint, const Resume& resume);

}  // namespace runnel

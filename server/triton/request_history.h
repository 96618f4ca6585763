// Knows a retried request when it sees one.
#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>

#include "server/store/sequence_record.h"
#include "server/triton/inference.h"

namespace runnel::triton {

// Of the id, the flags and the inputs. Empty for a request with no id.
std::string DigestOf(const Inference& request);

// Notes that `request` was applied. The latest 64 that have an id are remembered, and the answer to
// the last if it was unary.
void Remember(Inference& request, SequenceRecord& record);

// Unset if `request` is new. Otherwise the status to finish it with, which is OK once its response
// has been filled from the record.
std::optional<absl::Status> AnswerRetry(Inference& request, const SequenceRecord& record);

}  // namespace runnel::triton

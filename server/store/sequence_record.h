// A Triton sequence as a record. Format 1, with fields as in a checkpoint:
//
//   u64 stamp  u8 format  u8 phase  text writer  u64 writes  text checkpoint  text origin
//   text recent_requests  text last_answer
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "pipeline/keys/record_store.h"

namespace runnel {

enum class Phase : uint8_t {
  kStored,  // `checkpoint` is the sequence's latest state.
  kHeld,    // The state is in its writer's memory, and nowhere else.
  kEnded,
  // These are read, and never written.
  kLost,  // Held by a replica that has gone.
  kExpired,
  kRemoved,  // Before it was due to expire.
  kDamaged,
  kUnknown,
};

struct SequenceRecord {
  Phase phase = Phase::kUnknown;
  // Of the record as it is stored.
  std::string stamp{kNoStamp};
  // The replica's id.
  std::string writer;
  std::string checkpoint;
  // Empty where release 0.1.0 wrote the checkpoint.
  std::string origin;
  // What the protocol keeps in order to know a retried request, and to answer it.
  std::string recent_requests;
  std::string last_answer;
};

// `writes` counts those of the writer, so that no two have the same stamp.
std::string WriteSequenceRecord(const SequenceRecord& record, std::string_view writer,
                                uint64_t writes);
// Trusts nothing in `bytes`.
SequenceRecord ReadSequenceRecord(std::string_view bytes);

}  // namespace runnel

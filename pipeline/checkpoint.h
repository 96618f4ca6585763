// A stream's memory as bytes that any replica, of this or a later release, can open.
//
// Format 1, little-endian. A text is a u32 length and then its bytes.
//
//   "RNCK"  u32 format  text fingerprint  u64 next_sequence  u64 position  u64 seed  u32 entries
//   each entry:  u8 kind (1 state, 2 samples, 3 overlap)  text name  u32 count  f32 values[count]
//   u64 XXH64, with seed 0, of all that comes before
//
// Format 2 has entries of two more kinds, whose values are raw words. Kind 5 is state that float32
// cannot hold. Kind 6 is audio that is converted: "format" has its rate, channels, encoding and
// count of samples, each as an i64, and "history" has what its resamplers hold.
//
// From an update until the result that tells of it, there is one more entry: kind 4, named
// "restart" or "keep", with no values.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <string_view>

#include "pipeline/resumption.h"
#include "pipeline/served_model.h"
#include "pipeline/stream_memory.h"

namespace runnel {

std::string WriteCheckpoint(const ServedModel& model, const StreamMemory& memory);

// Trusts nothing in `checkpoint`.
absl::StatusOr<StreamMemory> ReadCheckpoint(const ServedModel& model, std::string_view checkpoint);

// As ReadCheckpoint, whichever model wrote it. `update` is from Judge, which must have let it on.
absl::StatusOr<StreamMemory> ResumeFromCheckpoint(const ServedModel& model,
                                                  std::string_view checkpoint, const Resume& resume,
                                                  std::optional<OnUpdate> update);

// Whether it holds just what a stream of `model` remembers, by name and size.
bool HasEntriesFor(const ServedModel& model, std::string_view checkpoint);

// The model that it claims to be for, unchecked. Empty if it does not say.
std::string_view CheckpointFingerprint(std::string_view checkpoint);
// The number that it claims to go on from, unchecked.
uint64_t CheckpointNextSequence(std::string_view checkpoint);

}  // namespace runnel

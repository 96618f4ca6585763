#include "pipeline/keys/key_record.h"

#include <absl/strings/str_cat.h>
#include <xxhash.h>

#include <cstring>
#include <map>

#include "engine/datum.h"
#include "pipeline/bytes.h"
#include "pipeline/checkpoint.h"
#include "pipeline/keys/record_store.h"
#include "pipeline/keys/stored_update.h"
#include "pipeline/resumption.h"

namespace runnel {
namespace {

constexpr uint8_t kKeyRecordFormat = 1;
constexpr uint8_t kHasOffset = 1;
constexpr uint8_t kHoldsCheckpoint = 2;

struct [[gnu::packed]] KeyRecordHead {
  uint8_t format;
  uint8_t flags;
  int64_t offset;
  uint64_t position;
  uint64_t weights;
  uint64_t layout;
};

}  // namespace

absl::StatusOr<KeyRecord> ReadKeyRecord(std::string_view record) {
  if (record.empty()) return KeyRecord{};
  const absl::StatusOr<std::string_view> body = BodyOf(record);
  if (!body.ok()) return body.status();
  KeyRecordHead head{};
  if (body->size() >= sizeof head) std::memcpy(&head, body->data(), sizeof head);
  if (head.format != kKeyRecordFormat) {
    return absl::FailedPreconditionError("its stored state is in the format of a later release");
  }
  return KeyRecord{
      .exists = true,
      .offset = (head.flags & kHasOffset) != 0 ? std::optional(+head.offset) : std::nullopt,
      .position = head.position,
      .weights = head.weights,
      .layout = head.layout,
      .holds_checkpoint = (head.flags & kHoldsCheckpoint) != 0,
      .memory = body->substr(sizeof head)};
}

KeyCodec::KeyCodec(const ServedModel& model)
    : model_(model),
      weights_(XXH64(model.origin.weights.data(), model.origin.weights.size(), 0)),
      needs_checkpoint_(model.stages != nullptr) {
  std::multimap<std::string_view, Words> by_name;
  for (const StateSpec& spec : model.info().state) {
    by_name.emplace(spec.name, Words{static_cast<size_t>(spec.offset),
                                     static_cast<size_t>(WordCount(spec.type, spec.shape))});
  }
  for (const auto& [name, words] : by_name) {
    tensors_.push_back(words);
    state_bytes_ += words.count * sizeof(float);
  }
}

absl::StatusOr<Outcome> KeyCodec::Open(const KeyRecord& record, std::optional<uint64_t> seed,
                                       StreamMemory& memory) {
  if (!record.exists) {
    Start(seed, memory);
    return Outcome::kStarted;
  }
  const bool same_layout = record.layout == model_.origin.layout;
  Outcome outcome = Outcome::kApplied;
  // With nothing remembered, an update has nothing to spoil.
  if (!same_layout || (record.weights != weights_ && !record.memory.empty())) {
    const absl::StatusOr<OnUpdate> update = UpdateOfStoredState(model_, same_layout);
    if (!update.ok()) return update.status();
    if (*update == OnUpdate::kRestart) {
      Restart(record, seed, memory);
      return Outcome::kRestarted;
    }
    outcome = Outcome::kKept;
  }
  if (absl::Status status = Restore(record, memory); !status.ok()) return status;
  return outcome;
}

void KeyCodec::Start(std::optional<uint64_t> seed, StreamMemory& memory) {
  if (!initial_ || model_.info().draws_random) {
    initial_ = *NewMemory(model_, ChooseSeed(model_, seed), {});
  }
  memory = *initial_;
}

absl::Status KeyCodec::Restore(const KeyRecord& record, StreamMemory& memory) const {
  if (record.holds_checkpoint) {
    absl::StatusOr<StreamMemory> read = ResumeFromCheckpoint(model_, record.memory, {}, {});
    if (!read.ok()) return read.status();
    memory = *std::move(read);
    return absl::OkStatus();
  }
  if (needs_checkpoint_ || record.memory.size() != state_bytes_) {
    return absl::DataLossError(absl::StrCat("its stored state has ", record.memory.size(),
                                            " bytes, which do not fit the model. Start it anew"));
  }
  memory.position = record.position;
  memory.state.resize(model_.info().state_size);
  const char* next = record.memory.data();
  for (const auto [first, count] : tensors_) {
    if (count > 0) std::memcpy(&memory.state[first], next, count * sizeof(float));
    next += count * sizeof(float);
  }
  return absl::OkStatus();
}

// The samples that wait for their window come along, if the framing is still the same.
void KeyCodec::Restart(const KeyRecord& record, std::optional<uint64_t> seed,
                       StreamMemory& memory) {
  const Resume resume{.accept = Distance::kUpdate};
  if (record.holds_checkpoint && Judge(model_, record.memory, resume).refusal.ok()) {
    auto restarted = ResumeFromCheckpoint(model_, record.memory, resume, OnUpdate::kRestart);
    if (restarted.ok()) {
      memory = *std::move(restarted);
      memory.untold_update.reset();
      return;
    }
  }
  Start(seed, memory);
  memory.position = record.position;
}

void KeyCodec::Write(const StreamMemory& memory, std::optional<int64_t> offset,
                     std::string& out) const {
  const size_t start = out.size();
  out.append(kNoStamp);
  Append(out,
         KeyRecordHead{.format = kKeyRecordFormat,
                       .flags = static_cast<uint8_t>((offset ? kHasOffset : 0) |
                                                     (needs_checkpoint_ ? kHoldsCheckpoint : 0)),
                       .offset = offset.value_or(0),
                       .position = memory.position,
                       .weights = weights_,
                       .layout = model_.origin.layout});
  if (needs_checkpoint_) {
    out += WriteCheckpoint(model_, memory);
  } else {
    for (const auto [first, count] : tensors_) {
      out.append(reinterpret_cast<const char*>(memory.state.data() + first), count * sizeof(float));
    }
  }
  Stamp(out, start);
}

}  // namespace runnel

// Notes what becomes of a request's events, in whatever order they run.
#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "pipeline/keys/events.h"

namespace runnel {

// A later note on an event replaces an earlier one.
class EventLedger {
 public:
  explicit EventLedger(size_t events) : notes_(events) {}

  void NoteApplied(size_t event, Outcome outcome, int64_t count, uint64_t position,
                   std::span<const TensorView> outputs);
  void NoteLate(size_t event) { Replace(event, {.outcome = Outcome::kLate}); }
  void NoteFailed(size_t event, absl::Status error);

  // Of the outputs in the latest notes.
  int64_t output_bytes() const { return output_bytes_; }
  // `keys` has each event's, for the messages.
  EventResults Results(std::span<const std::string_view> keys) const;

 private:
  struct Note {
    Outcome outcome = Outcome::kFailed;
    uint32_t form = 0;
    uint64_t position = 0;
    // Where its outputs start in `bytes_`, one after another.
    size_t start = 0;
    absl::Status error;
  };
  // What the events of an OutputBlock have in common.
  struct Form {
    // With no events.
    OutputBlock block;
    std::vector<size_t> sizes;
    int64_t bytes = 0;

    bool Matches(int64_t count, std::span<const TensorView> outputs) const;
  };

  void Replace(size_t event, Note note);

  std::vector<Note> notes_;
  std::vector<Form> forms_;
  std::vector<std::byte> bytes_;
  int64_t output_bytes_ = 0;
};

}  // namespace runnel

#include "pipeline/keys/event_ledger.h"

#include <algorithm>
#include <utility>

#include "pipeline/keys/key_space.h"

namespace runnel {

bool EventLedger::Form::Matches(int64_t count, std::span<const TensorView> outputs) const {
  return count == block.count &&
         std::ranges::equal(block.outputs, outputs, [](const Tensor& a, const TensorView& b) {
           return a.type == b.type && std::ranges::equal(a.shape, b.shape);
         });
}

void EventLedger::Replace(size_t event, Note note) {
  if (WasApplied(notes_[event].outcome)) output_bytes_ -= forms_[notes_[event].form].bytes;
  if (WasApplied(note.outcome)) output_bytes_ += forms_[note.form].bytes;
  notes_[event] = std::move(note);
}

void EventLedger::NoteApplied(size_t event, Outcome outcome, int64_t count, uint64_t position,
                              std::span<const TensorView> outputs) {
  if (forms_.empty() || !forms_.back().Matches(count, outputs)) {
    Form form{.block = {.count = count}};
    for (const TensorView& output : outputs) {
      form.block.outputs.push_back({output.type, {output.shape.begin(), output.shape.end()}, {}});
      form.sizes.push_back(output.bytes.size());
      form.bytes += std::ssize(output.bytes);
    }
    forms_.push_back(std::move(form));
  }
  const size_t start = bytes_.size();
  for (const TensorView& output : outputs) {
    bytes_.insert(bytes_.end(), output.bytes.begin(), output.bytes.end());
  }
  Replace(event, {.outcome = outcome,
                  .form = static_cast<uint32_t>(forms_.size() - 1),
                  .position = position,
                  .start = start});
}

void EventLedger::NoteFailed(size_t event, absl::Status error) {
  Replace(event, {.error = std::move(error)});
}

EventResults EventLedger::Results(std::span<const std::string_view> keys) const {
  EventResults results;
  results.outcomes.reserve(notes_.size());
  results.positions.reserve(notes_.size());
  const Form* last = nullptr;
  for (size_t event = 0; event < notes_.size(); ++event) {
    const Note& note = notes_[event];
    results.outcomes.push_back(note.outcome);
    if (note.outcome == Outcome::kFailed) {
      results.failures.push_back({event, AboutKey(keys[event], note.error)});
    }
    if (!WasApplied(note.outcome)) continue;
    results.positions.push_back(note.position);
    const Form& form = forms_[note.form];
    if (std::exchange(last, &form) != &form) results.blocks.push_back(form.block);
    OutputBlock& block = results.blocks.back();
    ++block.events;
    const std::byte* next = bytes_.data() + note.start;
    for (size_t i = 0; i < form.sizes.size(); next += form.sizes[i++]) {
      std::vector<std::byte>& bytes = block.outputs[i].bytes;
      bytes.insert(bytes.end(), next, next + form.sizes[i]);
    }
  }
  return results;
}

}  // namespace runnel

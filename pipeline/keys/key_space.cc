#include "pipeline/keys/key_space.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "pipeline/checkpoint.h"
#include "pipeline/inputs.h"
#include "pipeline/keys/key_record.h"
#include "pipeline/stream_memory.h"

namespace runnel {
namespace {

constexpr int64_t kMostKeysInSlice = 1024;
constexpr int64_t kSliceBytes = 2 << 20;

absl::StatusOr<StreamMemory> MemoryOf(const ServedModel& model, const NewKeyState& given) {
  if (absl::Status status = CheckKey(given.key); !status.ok()) return status;
  if (given.checkpoint.empty()) return NewMemory(model, ChooseSeed(model, {}), given.state);
  if (!given.state.empty()) {
    return absl::InvalidArgumentError("got both a checkpoint and a state; expected one");
  }
  absl::StatusOr<StreamMemory> memory = ReadCheckpoint(model, given.checkpoint);
  // Offsets number a key's events.
  if (memory.ok()) memory->next_sequence = 0;
  return memory;
}

absl::StatusOr<KeyState> StateOf(const ServedModel& model, KeyCodec& codec,
                                 std::string_view stored) {
  const absl::StatusOr<KeyRecord> record = ReadKeyRecord(stored);
  if (!record.ok()) return record.status();
  StreamMemory memory;
  if (const auto opened = codec.Open(*record, {}, memory); !opened.ok()) return opened.status();
  KeyState state{.offset = record->offset,
                 .position = memory.position,
                 .checkpoint = WriteCheckpoint(model, memory)};
  for (const StateSpec& spec : model.info().state) {
    absl::StatusOr<Tensor> tensor = GetState(model, spec.name, memory);
    if (!tensor.ok()) return tensor.status();
    state.state.push_back(*std::move(tensor));
  }
  return state;
}

}  // namespace

absl::Status AboutKey(std::string_view key, const absl::Status& error) {
  return {error.code(), absl::StrCat("key ", Quoted(key), ": ", error.message())};
}

size_t KeysInSlice(const ServedModel& model) {
  return std::clamp<int64_t>(kSliceBytes / (MemoryBytes(model) + 1), 1, kMostKeysInSlice);
}

KeySpace::KeySpace(RecordStore& store, std::string_view model_name, std::string_view owner,
                   std::chrono::milliseconds expiry)
    : store_(store),
      prefix_(absl::StrCat(
          "runnel:key:", absl::StrReplaceAll(std::string(model_name), {{"%", "%25"}, {":", "%3A"}}),
          ":", std::string(owner), ":")),
      expiry_(expiry) {}

void KeySpace::AddName(std::string_view key, TextList& names) const {
  names.buffer().append(prefix_);
  names.Add(key);
}

absl::StatusOr<std::vector<KeyState>> KeySpace::Get(const ServedModel& model,
                                                    std::span<const std::string_view> keys) const {
  KeyCodec codec(model);
  std::vector<KeyState> states;
  while (!keys.empty()) {
    const auto slice = keys.first(std::min(keys.size(), KeysInSlice(model)));
    keys = keys.subspan(slice.size());
    TextList names;
    TextList records;
    for (const std::string_view key : slice) AddName(key, names);
    if (const auto read = store_.Read(names, records); !read.ok()) return read.status();
    for (size_t i = 0; i < slice.size(); ++i) {
      if (records[i].empty()) continue;
      absl::StatusOr<KeyState> state = StateOf(model, codec, records[i]);
      if (!state.ok()) return AboutKey(slice[i], state.status());
      states.emplace_back(*std::move(state)).key = slice[i];
    }
  }
  return states;
}

absl::Status KeySpace::Set(const ServedModel& model, std::span<const NewKeyState> states) const {
  absl::flat_hash_set<std::string_view, std::hash<std::string_view>, std::equal_to<>> keys;
  for (const NewKeyState& state : states) {
    absl::Status status = MemoryOf(model, state).status();
    if (!keys.insert(state.key).second) status = absl::InvalidArgumentError("it is given twice");
    if (!status.ok()) return AboutKey(state.key, status);
  }
  while (!states.empty()) {
    std::vector<const NewKeyState*> slice;
    for (const auto& state : states.first(std::min(states.size(), KeysInSlice(model)))) {
      slice.push_back(&state);
    }
    states = states.subspan(slice.size());
    for (int races = 0; !slice.empty(); ++races) {
      if (races == kMostRaces) return AboutKey(slice.front()->key, Overtaken());
      if (absl::Status status = TrySet(model, slice); !status.ok()) return status;
    }
  }
  return absl::OkStatus();
}

absl::Status KeySpace::TrySet(const ServedModel& model,
                              std::vector<const NewKeyState*>& states) const {
  TextList names;
  TextList found;
  for (const NewKeyState* state : states) AddName(state->key, names);
  if (const auto read = store_.Read(names, found); !read.ok()) return read.status();

  const KeyCodec codec(model);
  TextList records;
  for (size_t i = 0; i < states.size(); ++i) {
    const std::optional<int64_t> last = ReadKeyRecord(found[i]).value_or(KeyRecord{}).offset;
    codec.Write(*MemoryOf(model, *states[i]), states[i]->offset ? states[i]->offset : last,
                records.buffer());
    records.EndText();
  }
  std::vector<RecordSwap> swaps;
  swaps.reserve(states.size());
  for (size_t i = 0; i < states.size(); ++i) {
    swaps.push_back({.name = names[i], .replaces = StampOf(found[i]), .record = records[i]});
  }
  if (absl::Status status = store_.Swap(swaps, expiry_); !status.ok()) return status;

  std::vector<const NewKeyState*> overtaken;
  for (size_t i = 0; i < states.size(); ++i) {
    if (swaps[i].outcome.ok()) continue;
    if (!absl::IsAborted(swaps[i].outcome)) return AboutKey(states[i]->key, swaps[i].outcome);
    overtaken.push_back(states[i]);
  }
  states = std::move(overtaken);
  return absl::OkStatus();
}

absl::StatusOr<int64_t> KeySpace::Delete(std::span<const std::string_view> keys) const {
  int64_t deleted = 0;
  while (!keys.empty()) {
    TextList names;
    for (const std::string_view key : keys.first(std::min<size_t>(keys.size(), kMostKeysInSlice))) {
      AddName(key, names);
    }
    keys = keys.subspan(names.size());
    const absl::StatusOr<int64_t> count = store_.Delete(names);
    if (!count.ok()) return count.status();
    deleted += *count;
  }
  return deleted;
}

absl::StatusOr<NamePage> KeySpace::List(std::string_view prefix, const std::string& token) const {
  absl::StatusOr<NamePage> page = store_.List(prefix_ + std::string(prefix), token);
  if (!page.ok()) return page;
  for (std::string& name : page->names) name.erase(0, prefix_.size());
  return page;
}

}  // namespace runnel

#include "pipeline/keys/event_runner.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "pipeline/inputs.h"
#include "pipeline/keys/event_ledger.h"
#include "pipeline/keys/key_record.h"
#include "pipeline/stream_batch.h"

namespace runnel {
namespace {

// As many as the engine gains from, and few enough that their state stays in the cache.
constexpr size_t kKeysInBatch = 128;
constexpr uint32_t kNoEvent = UINT32_MAX;

absl::Status CheckCounts(const Events& events) {
  const size_t count = events.keys.size();
  int64_t given = 0;
  for (const InputBlock& block : events.blocks) {
    given += block.events;
    for (const auto& [name, tensor] : block.inputs) {
      if (block.events > 0 && tensor.bytes.size() % block.events == 0) continue;
      return absl::InvalidArgumentError(absl::StrCat("input ", Quoted(name), " has ",
                                                     tensor.bytes.size(), " bytes for ",
                                                     block.events, " events of one shape"));
    }
  }
  if (std::cmp_not_equal(given, count) ||
      (!events.offsets.empty() && events.offsets.size() != count)) {
    return absl::InvalidArgumentError(absl::StrCat("got ", count, " keys, ", given, " chunks and ",
                                                   events.offsets.size(),
                                                   " offsets; expected one for each event"));
  }
  return absl::OkStatus();
}

absl::Status StoreIsAnother() {
  return absl::DataLossError(
      "the store is not the one that answered before, so keys may have lost their state: Redis was "
      "emptied or replaced, or a server that keeps keys in memory has restarted or is another "
      "replica. Nothing was applied. If the events are sent again, keys with no state start anew");
}

// A key whose events are running.
struct KeyTurn {
  // Its place in the slice.
  size_t place = 0;
  uint32_t event = kNoEvent;
  std::optional<int64_t> offset;
  // Of the next event that is applied; or why none can be.
  absl::StatusOr<Outcome> outcome;
  bool changed = false;
  StreamMemory memory;
  std::vector<NamedTensor> inputs;
};

}  // namespace

struct EventRunner::Workspace {
  StreamBatch batch;
  std::vector<KeyTurn> turns{kKeysInBatch};
  // The turns that have an event in the batch, and those events.
  std::vector<KeyTurn*> running;
  std::vector<StreamChunk> chunks;
  // For each key of the slice.
  TextList names;
  TextList found;
  // For each of them that has changed: its place, and its new record.
  std::vector<size_t> changed;
  TextList records;
  std::vector<RecordSwap> swaps;
};

// A key is known by its first event.
class EventRunner::Request {
 public:
  Request(const ServedModel& model, const KeySpace& keys, const Events& events,
          const EventOptions& options, Workspace& work)
      : model_(model),
        keys_(keys),
        events_(events),
        seed_(options.seed),
        guard_(options.guard != nullptr ? *options.guard : no_guard_),
        work_(work),
        codec_(model),
        ledger_(events.keys.size()),
        store_id_(events.store_id) {}

  absl::StatusOr<EventResults> Run() {
    const std::vector<uint32_t> keys = LinkEvents();
    const size_t most = KeysInSlice(model_);
    absl::Status status;
    for (size_t start = 0; start < keys.size(); start += most) {
      const auto part = std::span(keys).subspan(start, std::min(most, keys.size() - start));
      slice_.assign(part.begin(), part.end());
      for (int races = 0; status.ok() && !slice_.empty(); ++races) {
        status = races < kMostRaces ? TrySlice() : Overtaken();
      }
      if (!status.ok() && !may_have_stored_) return status;
      for (const uint32_t key : slice_) FailKey(key, status);
    }
    EventResults results = ledger_.Results(events_.keys);
    results.store_id = store_id_;
    return results;
  }

 private:
  struct EventPlace {
    uint32_t block = 0;
    uint32_t row = 0;
    // The next of the same key.
    uint32_t next = kNoEvent;
  };

  // Returns the keys.
  std::vector<uint32_t> LinkEvents() {
    std::vector<uint32_t> keys;
    absl::flat_hash_map<std::string_view, uint32_t, std::hash<std::string_view>, std::equal_to<>>
        latest(events_.keys.size());
    places_.reserve(events_.keys.size());
    for (uint32_t block = 0; block < events_.blocks.size(); ++block) {
      for (uint32_t row = 0; row < events_.blocks[block].events; ++row) {
        const auto event = static_cast<uint32_t>(places_.size());
        places_.push_back({block, row});
        if (absl::Status status = CheckKey(events_.keys[event]); !status.ok()) {
          ledger_.NoteFailed(event, std::move(status));
        } else if (const auto [entry, is_new] = latest.try_emplace(events_.keys[event], event);
                   is_new) {
          keys.push_back(event);
        } else {
          places_[std::exchange(entry->second, event)].next = event;
        }
      }
    }
    return keys;
  }

  void FailKey(uint32_t key, const absl::Status& error) {
    for (uint32_t event = key; event != kNoEvent; event = places_[event].next) {
      ledger_.NoteFailed(event, error);
    }
  }

  // Leaves in the slice the keys that are not done.
  absl::Status TrySlice() {
    work_.names.Clear();
    for (const uint32_t key : slice_) keys_.AddName(events_.keys[key], work_.names);
    absl::StatusOr<std::string> id = keys_.store().Read(work_.names, work_.found);
    if (!id.ok()) return id.status();
    if (!store_id_.empty() && store_id_ != *id) return StoreIsAnother();
    store_id_ = *std::move(id);

    absl::Status status = guard_.Supervise([this] { return RunSlice(); });
    if (status.ok()) status = guard_.Allow(ledger_.output_bytes());
    return status.ok() ? StoreSlice() : status;
  }

  absl::Status RunSlice() {
    work_.changed.clear();
    work_.records.Clear();
    for (size_t start = 0; start < slice_.size(); start += kKeysInBatch) {
      const auto turns =
          std::span(work_.turns).first(std::min(kKeysInBatch, slice_.size() - start));
      work_.running.clear();
      for (size_t i = 0; i < turns.size(); ++i) {
        BeginTurn(start + i, turns[i]);
        work_.running.push_back(&turns[i]);
      }
      while (GatherBatch()) {
        if (absl::Status status = guard_.Allow(ledger_.output_bytes()); !status.ok()) return status;
        RunBatch();
      }
      for (const KeyTurn& turn : turns) {
        if (!turn.changed) continue;
        codec_.Write(turn.memory, turn.offset, work_.records.buffer());
        work_.records.EndText();
        work_.changed.push_back(turn.place);
      }
    }
    return absl::OkStatus();
  }

  void BeginTurn(size_t place, KeyTurn& turn) {
    turn.place = place;
    turn.event = slice_[place];
    turn.changed = false;
    const absl::StatusOr<KeyRecord> record = ReadKeyRecord(work_.found[place]);
    turn.offset = record.ok() ? record->offset : std::nullopt;
    turn.outcome =
        record.ok() ? codec_.Open(*record, SeedOf(turn.event), turn.memory) : record.status();
  }

  std::optional<uint64_t> SeedOf(uint32_t key) const {
    if (!seed_ || !model_.info().draws_random) return std::nullopt;
    return XXH64(events_.keys[key].data(), events_.keys[key].size(), *seed_);
  }

  // Moves on to the key's next event that can run, if it has one.
  bool SeekEvent(KeyTurn& turn) {
    for (; turn.event != kNoEvent; turn.event = places_[turn.event].next) {
      const absl::Status& refusal = events_.blocks[places_[turn.event].block].refusal;
      if (!events_.offsets.empty() && turn.offset && events_.offsets[turn.event] <= *turn.offset) {
        ledger_.NoteLate(turn.event);
      } else if (!refusal.ok() || !turn.outcome.ok()) {
        ledger_.NoteFailed(turn.event, refusal.ok() ? turn.outcome.status() : refusal);
      } else {
        return true;
      }
    }
    return false;
  }

  bool GatherBatch() {
    std::erase_if(work_.running, [this](KeyTurn* turn) { return !SeekEvent(*turn); });
    work_.chunks.clear();
    for (KeyTurn* turn : work_.running) {
      const EventPlace& place = places_[turn->event];
      const InputBlock& block = events_.blocks[place.block];
      turn->inputs = block.inputs;
      for (auto& [name, tensor] : turn->inputs) {
        const size_t each = tensor.bytes.size() / block.events;
        tensor.bytes = tensor.bytes.subspan(place.row * each, each);
      }
      work_.chunks.push_back({.model = &model_,
                              .memory = &turn->memory,
                              .chunk = {.inputs = turn->inputs,
                                        .encoding = block.encoding,
                                        .sample_rate = events_.sample_rate}});
    }
    return !work_.chunks.empty();
  }

  void RunBatch() {
    work_.batch.Run(work_.chunks);
    for (size_t i = 0; i < work_.chunks.size(); ++i) {
      const StreamChunk& chunk = work_.chunks[i];
      KeyTurn& turn = *work_.running[i];
      if (chunk.status.ok()) {
        ledger_.NoteApplied(turn.event, std::exchange(*turn.outcome, Outcome::kApplied),
                            chunk.count, chunk.position, chunk.outputs);
        if (!events_.offsets.empty()) turn.offset = events_.offsets[turn.event];
        turn.changed = true;
      } else {
        ledger_.NoteFailed(turn.event, chunk.status);
      }
      turn.event = places_[turn.event].next;
    }
  }

  absl::Status StoreSlice() {
    work_.swaps.clear();
    for (size_t i = 0; i < work_.changed.size(); ++i) {
      const size_t place = work_.changed[i];
      work_.swaps.push_back({.name = work_.names[place],
                             .replaces = StampOf(work_.found[place]),
                             .record = work_.records[i]});
    }
    if (!work_.swaps.empty()) {
      absl::Status status = keys_.store().Swap(work_.swaps, keys_.expiry());
      if (!status.ok()) return status;
    }
    std::vector<uint32_t> overtaken;
    for (size_t i = 0; i < work_.swaps.size(); ++i) {
      const absl::Status& outcome = work_.swaps[i].outcome;
      const uint32_t key = slice_[work_.changed[i]];
      may_have_stored_ |= outcome.ok() || absl::IsUnavailable(outcome);
      if (absl::IsAborted(outcome)) {
        overtaken.push_back(key);
      } else if (!outcome.ok()) {
        FailKey(key, outcome);
      }
    }
    slice_ = std::move(overtaken);
    return absl::OkStatus();
  }

  const ServedModel& model_;
  const KeySpace& keys_;
  const Events& events_;
  const std::optional<uint64_t> seed_;
  EventGuard no_guard_;
  EventGuard& guard_;
  Workspace& work_;
  KeyCodec codec_;
  EventLedger ledger_;
  std::vector<EventPlace> places_;
  std::vector<uint32_t> slice_;
  std::string store_id_;
  bool may_have_stored_ = false;
};

EventRunner::EventRunner() : workspace_(std::make_unique<Workspace>()) {}
EventRunner::~EventRunner() = default;

absl::StatusOr<EventResults> EventRunner::Run(const ServedModel& model, const KeySpace& keys,
                                              const Events& events, const EventOptions& options) {
  if (absl::Status status = CheckCounts(events); !status.ok()) return status;
  // Memory that another model left behind may have parts that this one's records do not set.
  for (KeyTurn& turn : workspace_->turns) turn.memory = {.state = std::move(turn.memory.state)};
  return Request(model, keys, events, options, *workspace_).Run();
}

}  // namespace runnel

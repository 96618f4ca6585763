#include "cli/keyed/keyed_run.h"

#include <absl/strings/str_cat.h>

#include <csignal>
#include <iostream>
#include <memory>

#include "cli/common/local_model.h"
#include "cli/flags/setting_flags.h"
#include "cli/flags/usage_error.h"
#include "cli/keyed/keyed_results.h"
#include "cli/keyed/table_events.h"
#include "pipeline/keys/event_runner.h"
#include "pipeline/keys/key_record.h"
#include "pipeline/keys/memory_store.h"
#include "server/keys/owner.h"
#include "server/store/redis_store.h"

namespace runnel {
namespace {

struct Handover {
  int64_t stored = 0;
  int64_t left = 0;
};

// Replacing a key that has seen later events would lose them.
bool IsAhead(std::string_view found, std::string_view ours) {
  const std::optional<int64_t> offset = ReadKeyRecord(found).value_or(KeyRecord{}).offset;
  return offset > ReadKeyRecord(ours)->offset;
}

absl::Status HandOver(std::span<const std::string> keys, const KeySpace& from, const KeySpace& to,
                      Handover& counts) {
  TextList own_names;
  TextList names;
  for (const std::string& key : keys) {
    from.AddName(key, own_names);
    to.AddName(key, names);
  }
  TextList ours;
  TextList found;
  absl::Status status = from.store().Read(own_names, ours).status();
  status.Update(to.store().Read(names, found).status());
  if (!status.ok()) return status;
  std::vector<RecordSwap> swaps;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!IsAhead(found[i], ours[i])) swaps.push_back({names[i], StampOf(found[i]), ours[i]});
  }
  if (!swaps.empty()) status = to.store().Swap(swaps, to.expiry());
  for (const RecordSwap& swap : swaps) {
    if (!absl::IsAborted(swap.outcome)) status.Update(swap.outcome);
  }
  const int64_t stored = std::ranges::count(swaps, absl::OkStatus(), &RecordSwap::outcome);
  counts.stored += stored;
  counts.left += std::ssize(keys) - stored;
  return status;
}

absl::Status StoreAll(const ServedModel& model, const KeySpace& from, const KeySpace& to) {
  Handover counts;
  std::string token;
  do {
    const absl::StatusOr<NamePage> page = from.List("", token);
    if (!page.ok()) return page.status();
    for (std::span keys = page->names; !keys.empty();) {
      const auto slice = keys.first(std::min(keys.size(), KeysInSlice(model)));
      if (absl::Status status = HandOver(slice, from, to, counts); !status.ok()) return status;
      keys = keys.subspan(slice.size());
    }
    token = page->next_token;
  } while (!token.empty());
  std::cerr << "runnel: stored the state of " << counts.stored << " keys of '" << model.name
            << "'\n";
  if (counts.left > 0) {
    std::cerr << "runnel: left " << counts.left
              << " keys as they are in the store, where they have a later offset\n";
  }
  return absl::OkStatus();
}

absl::Status RunAll(const ServedModel& model, const KeySpace& keys, TableEvents& table,
                    KeyedResults& out, uint64_t seed) {
  EventRunner runner;
  int64_t late = 0;
  for (;;) {
    const absl::StatusOr<Events> events = table.Next();
    if (!events.ok()) return events.status();
    if (events->keys.empty()) break;
    const absl::StatusOr<EventResults> results = runner.Run(model, keys, *events, {.seed = seed});
    if (!results.ok()) return results.status();
    if (!results->failures.empty()) {
      const auto& [event, error] = results->failures.front();
      return table.About(table.rows()[event], error);
    }
    late += std::ranges::count(results->outcomes, Outcome::kLate);
    if (absl::Status status = out.Write(table.rows(), *results); !status.ok()) return status;
  }
  if (late > 0) {
    std::cerr << "runnel: " << late
              << " events were left out, as their offsets are not above their keys' last\n";
  }
  if (const int64_t rows = table.rows_left_out(); rows > 0) {
    std::cerr << "runnel: " << rows
              << " rows fill no whole chunk of their keys, and were left out\n";
  }
  return absl::OkStatus();
}

// Those of `runnel serve` that say where keys are kept.
const std::vector<Setting<ServerSettings>>& KeyStoreSettings() {
  static const std::vector<Setting<ServerSettings>> kSettings = [] {
    std::vector<Setting<ServerSettings>> settings = ServerSettingTable();
    std::erase_if(settings, [](const auto& setting) {
      return setting.key == "store_expiry" ||
             !(setting.key.starts_with("store") || setting.key == "key_expiry");
    });
    settings.front().help = "With --key, leave each key's final state there for a server";
    return settings;
  }();
  return kSettings;
}

}  // namespace

std::vector<Flag> KeyedRun::Flags() {
  return Join({{{"--key", "COLUMN", "Run a table as a stream for each value in that column",
                 SetText(labels_.key)},
                {"--time", "COLUMN", "Carry it into the results (default: time, timestamp or date)",
                 SetText(labels_.time)},
                {"--offset", "COLUMN", "The events' offsets, which stored keys go on from",
                 SetText(labels_.offset)},
                {"--caller", "NAME", "Store keys for the caller of that name in a token file",
                 SetText(caller_)}},
               SettingFlags(KeyStoreSettings(), store_)});
}

bool KeyedRun::wanted() const {
  return !(labels_.key + labels_.time + labels_.offset + caller_).empty() || !store_.empty();
}

absl::Status KeyedRun::CheckFlags(const InputFiles& inputs, const OutputFiles& outputs) const {
  if (labels_.key.empty()) return UsageError("--time, --offset and --store need --key COLUMN");
  if (!inputs.lone_file()) return UsageError("--key takes one table: --input NAME=FILE");
  if (inputs.cut().rows != 0 || inputs.cut().pad) {
    return UsageError("--chunk and --pad do not go with --key");
  }
  if (!outputs.may_be_csv()) return UsageError("with --key, results are CSV, or are printed");
  const ServerSettings settings = Applied(store_);
  if (!settings.store.redis && !(store_.empty() && caller_.empty())) {
    return UsageError("to leave the final states for a server, give --store redis://HOST:PORT");
  }
  const absl::Status status = CheckCombination(settings);
  return status.ok() ? status : UsageError(std::string(status.message()));
}

absl::Status KeyedRun::Run(const ServedModel& model, const InputFiles& inputs,
                           const OutputFiles& outputs, uint64_t seed) const {
  const ModelDescription description = WithBatchOfOne(model);
  if (description.is_pipeline()) {
    return absl::InvalidArgumentError("--key is for tables, and a pipeline takes audio");
  }
  if (!model.unsettled_shape.empty()) return absl::FailedPreconditionError(model.unsettled_shape);
  if (absl::Status status = inputs.CheckNames(description); !status.ok()) return status;
  const auto [name, path] = *inputs.lone_file();
  const absl::StatusOr<LabelledTable> table = ReadLabelledTable(path, inputs.columns(), labels_);
  if (!table.ok()) return table.status();
  absl::StatusOr<TableEvents> events =
      TableEvents::Of(*table, path, *std::ranges::find(description.inputs, name, &TensorInfo::name),
                      inputs.cut().row_axis);
  if (!events.ok()) return events.status();

  const StoreOptions options = Applied(store_).store;
  absl::StatusOr<std::unique_ptr<RedisStore>> redis = nullptr;
  if (options.redis) redis = RedisStore::Connect(options);
  if (!redis.ok()) return redis.status();

  absl::StatusOr<KeyedResults> results = KeyedResults::Open(model, *table, outputs.folder());
  if (!results.ok()) return results.status();
  // Nothing reaches the store unless the whole table runs, and running it again changes nothing.
  const std::unique_ptr<RecordStore> memory = NewMemoryStore();
  const KeySpace keys(*memory, "");
  absl::Status status = RunAll(model, keys, *events, *results, seed);
  if (status.ok()) status = results->Finish();
  if (!status.ok() || *redis == nullptr) return status;
  std::signal(SIGPIPE, SIG_IGN);
  const std::string owner = OwnerOfKeys(caller_.empty() ? "" : CallerNamed(caller_));
  return StoreAll(model, keys, {**redis, model.name, owner, options.key_expiry});
}

}  // namespace runnel

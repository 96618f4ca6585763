#include "server/keys/key_service.h"

#include <absl/strings/str_cat.h>

#include <array>
#include <string_view>
#include <vector>

#include "pipeline/keys/memory_store.h"
#include "pipeline/stream_memory.h"
#include "server/keys/owner.h"
#include "server/keys/request_guard.h"
#include "server/native/wire.h"

namespace runnel {
namespace {

// What is noted of an event, from the request's view of it to its outcome.
constexpr int64_t kBytesForEvent = 128;
// Of a slice's records, on their way from the store and back.
constexpr int64_t kCopiesOfRecords = 6;
// Of a key that GetKeys returns: tensors and a checkpoint, then in a message, then serialised.
constexpr int64_t kCopiesOfGottenState = 6;
// What a key's name and the framing of its state take.
constexpr int64_t kBytesBesideState = 256;

template <typename Strings>
std::vector<std::string_view> ViewsOf(const Strings& strings) {
  return {strings.begin(), strings.end()};
}

int64_t BytesInTransit(const ServedModel& model, size_t keys) {
  return kCopiesOfRecords * static_cast<int64_t>(std::min(keys, KeysInSlice(model))) *
         (MemoryBytes(model) + kBytesBesideState);
}

// For a model that need not be served. Every key's name holds a copy.
absl::Status CheckModelName(const std::string& name) {
  constexpr size_t kLongest = 1024;
  if (name.size() <= kLongest) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the model's name has ", name.size(), " bytes; the limit is ", kLongest));
}

std::vector<InputBlock> ReadBlocks(const v1::SendEventsRequest& request) {
  std::vector<InputBlock> blocks;
  for (const v1::EventBlock& given : request.blocks()) {
    InputBlock& block = blocks.emplace_back();
    block.events = given.events();
    block.refusal = ReadTensors(given.tensors(), block.inputs);
    block.refusal.Update(ReadEncoding(given.encoding(), block.encoding));
  }
  return blocks;
}

void WriteResults(const ModelInfo& model, const EventResults& results,
                  v1::SendEventsResponse& response) {
  response.mutable_outcomes()->Reserve(static_cast<int>(results.outcomes.size()));
  for (const Outcome outcome : results.outcomes) {
    response.add_outcomes(static_cast<v1::Outcome>(static_cast<int>(outcome) + 1));
  }
  response.mutable_positions()->Add(results.positions.begin(), results.positions.end());
  for (const OutputBlock& block : results.blocks) {
    v1::EventBlock& out = *response.add_blocks();
    out.set_events(block.events);
    out.set_count(block.count);
    for (size_t i = 0; i < block.outputs.size(); ++i) {
      WriteTensor(model.outputs[i].name, block.outputs[i].view(), *out.add_tensors());
    }
  }
  for (const auto& [event, error] : results.failures) {
    v1::Failure& failure = *response.add_failures();
    failure.set_sequence(event);
    failure.set_code(static_cast<int>(error.code()));
    failure.set_message(std::string(error.message()));
  }
  response.set_store_id(results.store_id);
}

void CountResults(const EventResults& results, ModelStatistics& statistics) {
  std::array<int64_t, kOutcomeNames.size()> events{};
  for (const Outcome outcome : results.outcomes) ++events[static_cast<size_t>(outcome)];
  for (size_t i = 0; i < events.size(); ++i) statistics.keyed_events[i] += events[i];
  for (const OutputBlock& block : results.blocks) statistics.chunks += block.events * block.count;
  for (const EventFailure& failure : results.failures) statistics.CountError(failure.error.code());
}

}  // namespace

KeyService::KeyService(ProtocolHost& host, RecordStore* store, std::chrono::milliseconds expiry)
    : host_(host),
      own_charge_(host.scheduler.memory(), MemoryUse::kState),
      own_store_(store != nullptr ? nullptr : NewMemoryStore([this](int64_t bytes) {
        return ResizeOwnStore(bytes);
      })),
      store_(store != nullptr ? *store : *own_store_),
      expiry_(expiry) {}

// Keys never close by themselves, so they stop short of the room that new streams need.
bool KeyService::ResizeOwnStore(int64_t bytes) {
  const int64_t more = bytes - own_charge_.bytes();
  if (more > 0 && !own_charge_.Promise(more, MemoryLevel::kReclaim)) return false;
  own_charge_.Settle(bytes);
  return true;
}

KeySpace KeyService::KeysOf(const std::string& model, const KeyCallContext& call) const {
  return {store_, model, OwnerOfKeys(call.caller), expiry_};
}

absl::Status KeyService::Serve(const v1::SendEventsRequest& request, KeyCallContext call,
                               v1::SendEventsResponse& response) {
  const auto found = host_.catalog.Find(request.model(), VersionOf(request));
  if (!found.ok()) return found.status();
  const ServedModel& model = **found;
  ModelStatistics& statistics = host_.scheduler.statistics().ForModel(model.name);
  RequestGuard guard(host_, call.abandoned);
  const int count = std::max(request.keys_size(), request.blocks_size());
  absl::Status status = CheckCommandCount(count, host_.scheduler.limits());
  if (status.ok()) status = guard.Reserve(count * kBytesForEvent + BytesInTransit(model, count));
  absl::StatusOr<EventResults> results;
  if (status.ok()) {
    const std::vector<std::string_view> keys = ViewsOf(request.keys());
    const std::vector<InputBlock> blocks = ReadBlocks(request);
    if (!call.runner) call.runner.emplace();
    results = call.runner->Run(
        model, KeysOf(model.name, call),
        {.keys = keys,
         .offsets = {request.offsets().data(), static_cast<size_t>(request.offsets_size())},
         .blocks = blocks,
         .sample_rate = request.sample_rate(),
         .store_id = request.store_id()},
        {.guard = &guard});
    if (guard.spoilt_runner()) call.runner.reset();
    status = results.status();
  }
  statistics.keyed_latency.Add(std::chrono::nanoseconds(Clock::now() - call.read_at).count());
  if (!status.ok()) {
    statistics.CountError(status.code());
    return status;
  }
  CountResults(*results, statistics);
  WriteResults(model.info(), *results, response);
  return absl::OkStatus();
}

absl::Status KeyService::Serve(const v1::GetKeysRequest& request, KeyCallContext call,
                               v1::GetKeysResponse& response) {
  const auto found = host_.catalog.Find(request.model(), VersionOf(request));
  if (!found.ok()) return found.status();
  const ServedModel& model = **found;
  const Limits& limits = host_.scheduler.limits();
  const int64_t each = MemoryBytes(model) + kBytesBesideState;
  if (const int64_t most =
          std::min(std::max<int64_t>(limits.result_bytes / (2 * each), 1), limits.message_commands);
      request.keys_size() > most) {
    return absl::OutOfRangeError(absl::StrCat("the request asks for ", request.keys_size(),
                                              " keys; the limit for this model is ", most));
  }
  RequestGuard guard(host_, call.abandoned);
  absl::Status status = guard.Reserve(kCopiesOfGottenState * each * request.keys_size());
  if (!status.ok()) return status;
  const auto states = KeysOf(model.name, call).Get(model, ViewsOf(request.keys()));
  if (!states.ok()) return states.status();
  for (const KeyState& state : *states) {
    v1::KeyState& out = *response.add_states();
    out.set_key(state.key);
    for (size_t i = 0; i < state.state.size(); ++i) {
      WriteTensor(model.info().state[i].name, state.state[i].view(), *out.add_state());
    }
    if (state.offset) out.set_offset(*state.offset);
    out.set_position(state.position);
    out.set_checkpoint(state.checkpoint);
  }
  return absl::OkStatus();
}

absl::Status KeyService::Serve(const v1::SetKeysRequest& request, KeyCallContext call,
                               v1::SetKeysResponse& /*response*/) {
  const auto found = host_.catalog.Find(request.model(), VersionOf(request));
  if (!found.ok()) return found.status();
  const ServedModel& model = **found;
  const int count = request.states_size();
  RequestGuard guard(host_, call.abandoned);
  absl::Status status = CheckCommandCount(count, host_.scheduler.limits());
  if (status.ok()) status = guard.Reserve(count * kBytesForEvent + BytesInTransit(model, count));
  if (!status.ok()) return status;
  std::vector<NewKeyState> states;
  for (const v1::KeyState& given : request.states()) {
    states.push_back({.key = given.key(),
                      .checkpoint = given.checkpoint(),
                      .offset = given.has_offset() ? std::optional(given.offset()) : std::nullopt});
    status = ReadTensors(given.state(), states.back().state);
    if (!status.ok()) return AboutKey(given.key(), status);
  }
  return KeysOf(model.name, call).Set(model, states);
}

absl::Status KeyService::Serve(const v1::DeleteKeysRequest& request, KeyCallContext call,
                               v1::DeleteKeysResponse& response) {
  absl::Status status = CheckCommandCount(request.keys_size(), host_.scheduler.limits());
  status.Update(CheckModelName(request.model()));
  if (!status.ok()) return status;
  const auto deleted = KeysOf(request.model(), call).Delete(ViewsOf(request.keys()));
  if (deleted.ok()) response.set_deleted(*deleted);
  return deleted.status();
}

absl::Status KeyService::Serve(const v1::ListKeysRequest& request, KeyCallContext call,
                               v1::ListKeysResponse& response) {
  if (absl::Status status = CheckModelName(request.model()); !status.ok()) return status;
  if (request.prefix().size() > kLongestKey) return absl::OkStatus();
  const auto page = KeysOf(request.model(), call).List(request.prefix(), request.page_token());
  if (!page.ok()) return page.status();
  for (const std::string& key : page->names) response.add_keys(key);
  response.set_next_page_token(page->next_token);
  return absl::OkStatus();
}

}  // namespace runnel

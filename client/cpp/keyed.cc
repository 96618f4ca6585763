#include "client/cpp/keyed.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <thread>
#include <utility>

#include "client/cpp/backoff.h"
#include "client/cpp/key_caller.h"
#include "client/cpp/unary_caller.h"
#include "client/cpp/wire.h"
#include "pipeline/keys/key.h"

namespace runnel::client {
namespace {

template <typename Request>
Request RequestFor(const KeyedOptions& options) {
  Request request;
  request.set_model(options.model);
  if (options.version) request.set_version(*options.version);
  return request;
}

bool HaveOneForm(const Inputs& some, const Inputs& others) {
  return std::ranges::equal(some, others, [](const Input& a, const Input& b) {
    return a.name == b.name && a.tensor.type == b.tensor.type &&
           a.tensor.bytes.size() == b.tensor.bytes.size() &&
           std::ranges::equal(a.tensor.shape, b.tensor.shape);
  });
}

// The `row`th of `rows` that `tensor` holds.
Tensor RowOf(const v1::Tensor& tensor, size_t row = 0, size_t rows = 1) {
  const size_t each = tensor.data().size() / rows;
  const auto bytes = std::as_bytes(std::span(tensor.data())).subspan(row * each, each);
  return {static_cast<DataType>(tensor.type()),
          {tensor.shape().begin(), tensor.shape().end()},
          {bytes.begin(), bytes.end()}};
}

absl::Status ResultsDoNotFit() {
  return absl::InternalError("a server's results do not fit the events");
}

absl::Status ReadResults(const v1::SendEventsResponse& response, const std::vector<size_t>& places,
                         std::vector<KeyedResult>& results) {
  if (response.outcomes_size() != std::ssize(places)) return ResultsDoNotFit();
  int applied = 0;
  auto block = response.blocks().begin();
  uint32_t row = 0;
  for (int i = 0; i < response.outcomes_size(); ++i) {
    KeyedResult& result = results[places[i]];
    result = {.outcome = static_cast<Outcome>(response.outcomes(i) - 1)};
    if (!WasApplied(result.outcome)) continue;
    if (applied == response.positions_size() || block == response.blocks().end() ||
        block->events() == 0) {
      return ResultsDoNotFit();
    }
    result.position = static_cast<int64_t>(response.positions(applied++));
    result.count = block->count();
    for (const v1::Tensor& tensor : block->tensors()) {
      result.outputs.emplace(tensor.name(), RowOf(tensor, row, block->events()));
    }
    if (++row == block->events()) std::tie(block, row) = std::pair(block + 1, 0);
  }
  for (const v1::Failure& failure : response.failures()) {
    if (failure.sequence() >= places.size()) return ResultsDoNotFit();
    results[places[failure.sequence()]].error = FromWire(failure.code(), failure.message());
  }
  return absl::OkStatus();
}

}  // namespace

Keyed::Keyed(const Client& client, KeyedOptions options)
    : options_(std::move(options)),
      caller_(std::make_shared<KeyCaller>(client.unary_->options())) {}

absl::StatusOr<std::vector<KeyedResult>> Keyed::Send(const std::vector<KeyedEvent>& events) const {
  std::vector<KeyedResult> results(events.size());
  std::vector<size_t> places;
  for (size_t i = 0; i < events.size(); ++i) {
    if (events[i].offset.has_value() != events.front().offset.has_value()) {
      return absl::InvalidArgumentError("some events have offsets and some do not");
    }
    // One that is not UTF-8 would spoil the whole message.
    results[i].error = CheckKey(events[i].key);
    if (results[i].error.ok()) places.push_back(i);
  }
  const Clock::time_point deadline = Clock::now() + caller_->options().resume_timeout;
  for (Backoff backoff; !places.empty();) {
    std::this_thread::sleep_for(backoff.Next());
    if (absl::Status status = SendSome(events, places, results); !status.ok()) {
      if (std::ranges::none_of(results, WasApplied, &KeyedResult::outcome)) return status;
      for (const size_t place : places) results[place] = {.error = status};
      break;
    }
    if (!events.front().offset || Clock::now() >= deadline) break;
    std::erase_if(places, [&](size_t place) {
      return !absl::IsUnavailable(results[place].error) && !absl::IsAborted(results[place].error);
    });
  }
  return results;
}

absl::Status Keyed::SendSome(const std::vector<KeyedEvent>& events,
                             const std::vector<size_t>& places,
                             std::vector<KeyedResult>& results) const {
  auto request = RequestFor<v1::SendEventsRequest>(options_);
  request.set_sample_rate(options_.sample_rate);
  request.set_store_id(caller_->store_id());
  const Inputs* last = nullptr;
  v1::EventBlock* block = nullptr;
  for (const size_t place : places) {
    const KeyedEvent& event = events[place];
    request.add_keys(std::string(event.key));
    if (event.offset) request.add_offsets(*event.offset);
    if (last == nullptr || !HaveOneForm(*last, event.inputs)) {
      block = request.add_blocks();
      block->set_encoding(static_cast<v1::Encoding>(options_.encoding));
      ToWire(event.inputs, {}, *block->mutable_tensors());
    } else {
      for (int i = 0; i < block->tensors_size(); ++i) {
        const std::span<const std::byte> bytes = event.inputs[i].tensor.bytes;
        block->mutable_tensors(i)->mutable_data()->append(
            reinterpret_cast<const char*>(bytes.data()), bytes.size());
      }
    }
    block->set_events(block->events() + 1);
    last = &event.inputs;
  }
  v1::SendEventsResponse response;
  absl::Status status = caller_->Call("SendEvents", request, response, request.offsets_size() > 0);
  if (status.ok() || absl::IsDataLoss(status)) caller_->set_store_id(response.store_id());
  return status.ok() ? ReadResults(response, places, results) : status;
}

absl::StatusOr<KeyStates> Keyed::Get(const std::vector<std::string>& keys) const {
  auto request = RequestFor<v1::GetKeysRequest>(options_);
  for (const std::string& key : keys) request.add_keys(key);
  v1::GetKeysResponse response;
  if (absl::Status status = caller_->Call("GetKeys", request, response); !status.ok())
    return status;
  KeyStates states;
  for (const v1::KeyState& given : response.states()) {
    KeyState& state = states[given.key()];
    for (const v1::Tensor& tensor : given.state()) state.state[tensor.name()] = RowOf(tensor);
    if (given.has_offset()) state.offset = given.offset();
    state.position = static_cast<int64_t>(given.position());
    state.checkpoint = given.checkpoint();
  }
  return states;
}

absl::Status Keyed::Set(const KeyStates& states) const {
  auto request = RequestFor<v1::SetKeysRequest>(options_);
  for (const auto& [key, state] : states) {
    v1::KeyState& out = *request.add_states();
    out.set_key(key);
    if (state.offset) out.set_offset(*state.offset);
    out.set_checkpoint(state.checkpoint);
    Inputs tensors;
    for (const auto& [name, tensor] : state.state) tensors.push_back({name, tensor.view()});
    if (state.checkpoint.empty()) ToWire(tensors, {}, *out.mutable_state());
  }
  v1::SetKeysResponse response;
  return caller_->Call("SetKeys", request, response);
}

absl::StatusOr<int64_t> Keyed::Delete(const std::vector<std::string>& keys) const {
  v1::DeleteKeysRequest request;
  request.set_model(options_.model);
  for (const std::string& key : keys) request.add_keys(key);
  v1::DeleteKeysResponse response;
  const absl::Status status = caller_->Call("DeleteKeys", request, response);
  if (!status.ok()) return status;
  return static_cast<int64_t>(response.deleted());
}

absl::StatusOr<std::vector<std::string>> Keyed::List(const std::string& prefix) const {
  v1::ListKeysRequest request;
  request.set_model(options_.model);
  request.set_prefix(prefix);
  std::set<std::string> keys;
  do {
    v1::ListKeysResponse page;
    if (absl::Status status = caller_->Call("ListKeys", request, page); !status.ok()) return status;
    keys.insert(page.keys().begin(), page.keys().end());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return std::vector(keys.begin(), keys.end());
}

}  // namespace runnel::client

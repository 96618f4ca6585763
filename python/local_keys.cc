#include "python/local_keys.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <string_view>
#include <utility>

#include "pipeline/keys/memory_store.h"

namespace runnel::python {
namespace {

std::vector<std::string_view> KeyViews(const std::vector<std::string>& keys) {
  return {keys.begin(), keys.end()};
}

std::vector<NamedTensor> TensorViews(const std::vector<LocalKeys::PlainTensor>& tensors) {
  std::vector<NamedTensor> views;
  views.reserve(tensors.size());
  for (const auto& [name, type, shape, data] : tensors) {
    views.push_back({name,
                     {static_cast<DataType>(type), shape,
                      std::as_bytes(std::span(data.c_str(), data.size()))}});
  }
  return views;
}

// `specs` name them.
template <typename Specs>
nb::list TensorFields(const Specs& specs, const std::vector<Tensor>& tensors) {
  nb::list all;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const nb::dict fields;
    fields["name"] = Text(specs[i].name);
    fields["type"] = static_cast<int>(tensors[i].type);
    fields["shape"] = tensors[i].shape;
    fields["data"] = nb::bytes(tensors[i].bytes.data(), tensors[i].bytes.size());
    all.append(fields);
  }
  return all;
}

nb::dict ResponseFields(const ModelInfo& model, const EventResults& results) {
  nb::list outcomes;
  for (const Outcome outcome : results.outcomes) outcomes.append(static_cast<int>(outcome) + 1);
  nb::list blocks;
  for (const OutputBlock& block : results.blocks) {
    const nb::dict fields;
    fields["events"] = block.events;
    fields["count"] = block.count;
    fields["tensors"] = TensorFields(model.outputs, block.outputs);
    blocks.append(fields);
  }
  nb::list failures;
  for (const auto& [event, error] : results.failures) {
    const nb::dict fields;
    fields["sequence"] = event;
    fields["code"] = static_cast<int>(error.code());
    fields["message"] = Text(std::string(error.message()));
    failures.append(fields);
  }
  nb::dict response;
  response["outcomes"] = outcomes;
  response["positions"] = results.positions;
  response["blocks"] = blocks;
  response["failures"] = failures;
  return response;
}

}  // namespace

LocalKeys::LocalKeys(LoadedModel& model)
    : model_(model), store_(NewMemoryStore()), keys_(*store_, "") {}

nb::dict LocalKeys::Send(const std::vector<std::string>& keys, const std::vector<int64_t>& offsets,
                         const std::vector<PlainBlock>& blocks, int64_t sample_rate) {
  const std::shared_ptr<const ServedModel> served = model_.served();
  std::vector<InputBlock> inputs;
  inputs.reserve(blocks.size());
  for (const auto& [events, encoding, tensors] : blocks) {
    inputs.push_back({events, TensorViews(tensors), static_cast<Encoding>(encoding)});
  }
  std::unique_ptr<EventRunner> runner = std::exchange(spare_runner_, nullptr);
  if (runner == nullptr) runner = std::make_unique<EventRunner>();
  const EventResults results = Compute([&] {
    const std::vector<std::string_view> views = KeyViews(keys);
    return runner->Run(
        *served, keys_,
        {.keys = views, .offsets = offsets, .blocks = inputs, .sample_rate = sample_rate});
  });
  spare_runner_ = std::move(runner);
  return ResponseFields(served->info(), results);
}

nb::list LocalKeys::Get(const std::vector<std::string>& keys) const {
  const std::shared_ptr<const ServedModel> served = model_.served();
  nb::list states;
  for (const KeyState& state : Compute([&] { return keys_.Get(*served, KeyViews(keys)); })) {
    const nb::dict fields;
    fields["key"] = state.key;
    fields["state"] = TensorFields(served->info().state, state.state);
    fields["offset"] = state.offset;
    fields["position"] = state.position;
    fields["checkpoint"] = nb::bytes(state.checkpoint.data(), state.checkpoint.size());
    states.append(fields);
  }
  return states;
}

void LocalKeys::Set(const std::vector<PlainState>& states) const {
  const std::shared_ptr<const ServedModel> served = model_.served();
  std::vector<NewKeyState> given;
  given.reserve(states.size());
  for (const auto& [key, tensors, checkpoint, offset] : states) {
    given.push_back({key, TensorViews(tensors), {checkpoint.c_str(), checkpoint.size()}, offset});
  }
  Compute([&] { return keys_.Set(*served, given); });
}

int64_t LocalKeys::Delete(const std::vector<std::string>& keys) const {
  return Compute([&] { return keys_.Delete(KeyViews(keys)); });
}

nb::dict LocalKeys::List(const std::string& prefix, const std::string& token) const {
  const NamePage page = Compute([&] { return keys_.List(prefix, token); });
  nb::dict fields;
  fields["keys"] = page.names;
  fields["next_page_token"] = page.next_token;
  return fields;
}

}  // namespace runnel::python

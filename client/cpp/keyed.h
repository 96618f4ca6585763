// State by key, for events that come with no stream.
//
//   runnel::client::Keyed pumps(*client, {.model = "pump"});
//   auto results = pumps.Send({{.key = "a7", .offset = 12, .inputs = {{.tensor = reading}}}});
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/client.h"
#include "pipeline/keys/outcome.h"

namespace runnel::client {

using runnel::Outcome;

struct KeyedOptions {
  std::string model;
  // Unset means the highest.
  std::optional<int64_t> version;
  // What the audio has, if known.
  int sample_rate = 0;
  Encoding encoding = Encoding::kFloat32;
};

struct KeyedEvent {
  // UTF-8, of 1 to 256 bytes.
  std::string_view key;
  // Set on all the events of a call, or on none. An event at or below its key's last is late, and
  // is not applied. So events with offsets are sent again until a replica has them; others go once.
  std::optional<int64_t> offset;
  Inputs inputs;
};

struct KeyedResult {
  Outcome outcome = Outcome::kFailed;
  // For kFailed. After UNAVAILABLE, the event may have been applied.
  absl::Status error;
  // As in Result, for an event that was applied.
  int64_t count = 0;
  int64_t position = 0;
  std::map<std::string, Tensor> outputs;
};

struct KeyState {
  // For Set, some or all; the rest starts as in a new stream.
  std::map<std::string, Tensor> state;
  // The last that was applied. For Set, unset keeps the one that the key has.
  std::optional<int64_t> offset;
  // Set does not read it.
  int64_t position = 0;
  // All that the key remembers. If Set gets one, it does not read `state`.
  std::string checkpoint;
};
using KeyStates = std::map<std::string, KeyState>;

class KeyCaller;

// The keys of one model. It has a connection of its own, so keep it. Safe to use from any thread.
class Keyed {
 public:
  Keyed(const Client& client, KeyedOptions options);

  // One result for each event. A key's events run in order, and a bad one fails alone. The call
  // fails if none is known to have been applied; with DATA_LOSS, once, if the store has lost its
  // contents since the last. Each call is one request, which the server's limits bound.
  absl::StatusOr<std::vector<KeyedResult>> Send(const std::vector<KeyedEvent>& events) const;
  // Of those that exist.
  absl::StatusOr<KeyStates> Get(const std::vector<std::string>& keys) const;
  // Starts keys anew, whatever wrote the state that they have.
  absl::Status Set(const KeyStates& states) const;
  // Returns how many existed.
  absl::StatusOr<int64_t> Delete(const std::vector<std::string>& keys) const;
  // The keys that start with `prefix`, sorted.
  absl::StatusOr<std::vector<std::string>> List(const std::string& prefix = "") const;

 private:
  // Sends those of `events` that `places` names, and sets their results.
  absl::Status SendSome(const std::vector<KeyedEvent>& events, const std::vector<size_t>& places,
                        std::vector<KeyedResult>& results) const;

  KeyedOptions options_;
  std::shared_ptr<KeyCaller> caller_;
};

}  // namespace runnel::client

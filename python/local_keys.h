// The keys of a loaded model. Results are the fields of the wire API's messages.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "pipeline/keys/event_runner.h"
#include "pipeline/keys/key_space.h"
#include "python/loaded_model.h"

namespace runnel::python {

// Guarded by the GIL. The model must outlive it.
class LocalKeys {
 public:
  // Name, type, shape and elements.
  using PlainTensor = std::tuple<std::string, int, Shape, nb::bytes>;
  // Events, encoding and inputs.
  using PlainBlock = std::tuple<int64_t, int, std::vector<PlainTensor>>;
  // Key, state, checkpoint and offset.
  using PlainState =
      std::tuple<std::string, std::vector<PlainTensor>, nb::bytes, std::optional<int64_t>>;

  explicit LocalKeys(LoadedModel& model);
  LocalKeys(const LocalKeys&) = delete;
  LocalKeys& operator=(const LocalKeys&) = delete;

  nb::dict Send(const std::vector<std::string>& keys, const std::vector<int64_t>& offsets,
                const std::vector<PlainBlock>& blocks, int64_t sample_rate);
  nb::list Get(const std::vector<std::string>& keys) const;
  void Set(const std::vector<PlainState>& states) const;
  int64_t Delete(const std::vector<std::string>& keys) const;
  nb::dict List(const std::string& prefix, const std::string& token) const;

 private:
  LoadedModel& model_;
  const std::unique_ptr<RecordStore> store_;
  const KeySpace keys_;
  // Null while a call has it. Others then make their own.
  std::unique_ptr<EventRunner> spare_runner_;
};

}  // namespace runnel::python

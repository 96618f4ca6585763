// Makes runnel.Result objects of a chunk's outputs.
#pragma once

#include <optional>
#include <vector>

#include "pipeline/description.h"
#include "pipeline/on_update.h"
#include "pipeline/stream_batch.h"
#include "python/interpreter.h"

namespace runnel::python {

class ResultMaker {
 public:
  explicit ResultMaker(const ModelDescription& model);

  // One result, or one for each window of a model with a frame. The first tells of `update`.
  nb::list Make(const StreamChunk& chunk, std::optional<OnUpdate> update) const;

 private:
  struct Output {
    nb::object name;
    bool events = false;
  };

  nb::object NewResult(uint64_t position, nb::handle outputs, nb::handle update) const;
  nb::object Events(const TensorView& text) const;

  std::vector<Output> outputs_;
  // Zero where a chunk has one result.
  int64_t hop_ = 0;
  nb::object read_events_;
  // The class, and the descriptors of its slots.
  nb::object type_, position_slot_, outputs_slot_, update_slot_;
  descrsetfunc set_slot_ = nullptr;
};

}  // namespace runnel::python

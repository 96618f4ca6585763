// The descriptions of the models that one call has opened streams on.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "pipeline/served_model.h"
#include "runnel/v1/runnel.pb.h"
#include "server/native/wire.h"

namespace runnel {

// Each Opened borrows one. A copy of its own would take 25 kB for a model with 100 state tensors,
// and one message may open tens of thousands of streams.
class Descriptions {
 public:
  // `opened` must be on an arena, which then does not free what it has borrowed.
  void Lend(const std::shared_ptr<const ServedModel>& model, v1::Opened& opened) {
    auto found =
        std::ranges::find_if(known_, [&](const Known& each) { return each.model.lock() == model; });
    if (found == known_.end()) {
      found = known_.insert(found, {model, std::make_unique<v1::Model>()});
      WriteModel(*model, *found->description);
    }
    opened.unsafe_arena_set_allocated_model(found->description.get());
  }

  // Forgets the models that are gone. No Opened may be waiting to be written.
  void Prune() {
    std::erase_if(known_, [](const Known& each) { return each.model.expired(); });
  }

 private:
  struct Known {
    std::weak_ptr<const ServedModel> model;
    std::unique_ptr<v1::Model> description;
  };

  std::vector<Known> known_;
};

}  // namespace runnel

// Works out how a graph is to be served: its state, its time axis and the shapes of its chunks.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/analysis/specialiser.h"
#include "engine/analysis/timeline.h"
#include "engine/model_info.h"

namespace runnel {

struct Analysis {
  // Its outputs are those of `info`, followed by those of the state pairs.
  Specialiser model;
  // All but the fingerprint.
  ModelInfo info;
  // For each of info.inputs, its index in model.inputs.
  std::vector<int> chunk_inputs;
  // What the model is known to accept. Holds the shapes of the state inputs.
  Specialisation example;
  // False if no probe succeeded, so that `example` is only a guess.
  bool is_probed = true;
  // Where a stream starts, and where the file's own graph does.
  std::vector<float> initial_state;
  std::vector<float> file_state;
  // Set if chunks can be cut.
  std::optional<Timeline> timeline;
  // What release 0.1.0 did not carry, though it served the model: the inputs of these pairs, and
  // perhaps any hidden state.
  std::set<std::string> newer_pairs;
  bool once_carried_no_site = false;
};

// Adds to `notes`, if given, what it tries and finds. Throws ModelError.
Analysis Analyse(std::shared_ptr<const Graph> graph, const ModelOptions& options,
                 std::vector<std::string>* notes = nullptr);

}  // namespace runnel

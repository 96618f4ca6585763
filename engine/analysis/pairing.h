// The inputs and outputs of a program while they are being paired, by the index of their ports.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/analysis/state_names.h"
#include "engine/program/program.h"

namespace runnel {

struct Candidate {
  int input;
  int output;
  // As a phrase for users.
  std::string reason;
  // How many elements bear the evidence out, where they were all counted.
  int64_t elements = 0;
};

// Both programs must outlive it. See FindStatePairs for what they are.
struct Pairing {
  Pairing(const Program& longer, const Program& with_fewer_steps);

  const Port& input(int index) const { return program.inputs[index]; }
  const Port& output(int index) const { return program.outputs[index]; }
  NameMatch Names(int in, int out) const {
    return MatchStateNames(input(in).name, output(out).name);
  }
  // State keeps its shape, however many steps a chunk has.
  bool HasTime(int in, int out) const;
  bool CanFeed(int in, int out) const;
  bool Fits(int in, int out) const { return CanFeed(in, out) && !HasTime(in, out); }
  // Whether each of the two is named like another that it fits.
  bool HaveOtherNamesakes(int in, int out) const;
  bool IsOpen(const Candidate& pair) const {
    return inputs.contains(pair.input) && outputs.contains(pair.output);
  }

  // Calls `visit(input, output)` for each pair still open, if that would leave an input for data.
  template <class Visit>
  void ForEachOpenPair(Visit visit) const {
    if (inputs.size() < 2) return;
    for (const int in : inputs) {
      for (const int out : outputs) {
        if (!input(in).slots.empty()) visit(in, out);
      }
    }
  }

  void Take(const Candidate& pair);
  // Takes those that have no rival, and doubts the others.
  void TakeBest(std::vector<Candidate> candidates);
  void Doubt(const Candidate& pair) { doubts.try_emplace({pair.input, pair.output}, pair); }

  const Program& program;
  const Program& shorter;
  // Outputs from this index on are parts of others, and have no shape of their own.
  int first_part;
  // Not yet in a pair.
  std::set<int> inputs;
  std::set<int> outputs;
  // Outputs that are not state, with those that only repeat some.
  size_t data_outputs = 0;
  // By input.
  std::map<int, Candidate> taken;
  // By slot.
  std::vector<bool> new_state;
  std::map<std::pair<int, int>, Candidate> doubts;
  // Those that a refusal lists.
  std::set<int> doubted_inputs;
  // Pairs that could be a cell or the model's last layer.
  std::set<std::pair<int, int>> weak_cells;
  std::vector<std::string> errors;
};

// "'h' (float32 [1,4])"
std::string PortText(const Port& port);

}  // namespace runnel

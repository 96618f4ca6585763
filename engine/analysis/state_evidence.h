// Looks in a program for signs that an output is the next value of an input. Inputs and outputs
// are indices of the program's ports.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/program/program.h"

namespace runnel {

// A cell reads its state from `input`, and its new state reaches `output` through copies alone.
struct Landing {
  int input;
  int output;
  std::string node;
  // At the very elements that it was read from.
  bool in_place = true;
  // How many arrive. Not counted for an unrolled cell.
  int64_t elements = 0;
  // A model's last layer could look the same, as when it blends an input with an estimate.
  bool is_weak = false;
};

// Covers recurrent layers and loops.
std::vector<Landing> FindLandings(const Program& program);
// The inputs that those start from.
std::set<int> InputsReadAsState(const Program& program);

// Recognises cells that an exporter wrote out as products and activations. Each test looks at a
// few elements from every operation that fills the output, and returns the node that shows the
// pattern. `data` holds the inputs that could be the cell's x. The program must outlive this.
class UnrolledCells {
 public:
  explicit UnrolledCells(const Program& program) : program_(program) {}

  // gate * input + candidate, with a gate that also sees data: a GRU's h, or an LSTM's c.
  std::optional<Landing> GatedUpdate(int input, int output, const std::set<int>& data);
  // gate * f(c), perhaps `projected`, with c among `new_state` and gates that read the input.
  std::optional<Landing> LstmOutput(int input, int output, const std::set<int>& data,
                                    const std::vector<bool>& new_state, bool projected);
  // tanh or relu of products that read the input and data.
  std::optional<Landing> PlainCell(int input, int output, const std::set<int>& data);

 private:
  bool SeesData(Slot slot, int input, const std::set<int>& data);
  std::set<int64_t> GatedElements(Slot slot, int input, const std::set<int>& data);

  const Program& program_;
  // Filled on first use.
  std::vector<std::set<int>> inputs_behind_;
};

// The output holds elements of the input at other positions, as a sliding buffer does.
bool HoldsShiftedCopies(const Program& program, int input, int output);
// Each element adds to or replaces the same element of the input, as a running average does.
// Scaling by a mask does not count, nor does normalising.
bool Accumulates(const Program& program, int input, int output);

}  // namespace runnel

// Value numbering: gives each slot a hash of the expression that computes it. Slots of different
// programs with one number hold the same bits, whatever the inputs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/program/program.h"

namespace runnel {

using Numbers = std::vector<uint64_t>;

// Depends on the order of its arguments.
uint64_t MixNumbers(uint64_t a, uint64_t b);

// The number of every slot, given those of the elements of each of the program's inputs.
Numbers NumberSlots(const Program& program, const std::map<std::string, Numbers>& inputs);

Numbers NumbersOf(const Slots& slots, const Numbers& all);

}  // namespace runnel

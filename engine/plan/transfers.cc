#include "engine/plan/transfers.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/algebra/movement.h"
#include "engine/overloaded.h"
#include "engine/plan/copies.h"
#include "engine/plan/plan_by_data.h"

namespace runnel {
namespace {

// Runs shorter than this on average cost more to start than to move.
constexpr int64_t kShortestRun = kMaxLanes;

bool Overlap(const Slots& a, const Slots& b) { return a.low() <= b.high() && a.high() >= b.low(); }

// Marks in `read` the slots of `input` that are among `slots`. If there are `used` marks, only the
// slots that have one count.
void MarkSlots(const Slots& slots, const std::vector<char>& used, const Slots& input,
               std::vector<char>& read) {
  if (!Overlap(slots, input)) return;
  const bool uses_all = used.empty() || std::memchr(used.data(), 0, used.size()) == nullptr;
  if (uses_all && slots.IsRange()) {
    std::fill(read.begin() + (std::max(slots.low(), input.low()) - input.low()),
              read.begin() + (std::min(slots.high(), input.high()) - input.low() + 1), 1);
  } else if (uses_all && !slots.parts().empty()) {
    for (const Slots& part : slots.parts()) MarkSlots(part, {}, input, read);
  } else {
    const std::vector<Slot> list = slots.ToVector();
    for (size_t i = 0; i < list.size(); ++i) {
      const int64_t at = list[i] - input.low();
      if (at >= 0 && at < input.size() && (uses_all || used[i] != 0)) read[at] = 1;
    }
  }
}

// Nonzero for each slot of `input` that an operation, an output or a check reads.
std::vector<char> SlotsRead(const Program& program, const Slots& input) {
  std::vector<char> read(input.size());
  const auto mark = [&](const Slots& slots, const std::vector<char>& used = {}) {
    MarkSlots(slots, used, input, read);
  };
  for (const Operation& operation : program.operations) {
    const Grid* grid = std::visit(Overloaded{[](const Product& product) { return &product.a; },
                                             [](const Reduce& reduce) { return &reduce.a; },
                                             [](const auto&) -> const Grid* { return nullptr; }},
                                  operation.primitive);
    for (const Slots* operand : Operands(operation.primitive)) {
      const bool in_part = grid != nullptr && operand == &grid->source && Overlap(*operand, input);
      mark(*operand, in_part ? grid->ElementsRead() : std::vector<char>());
    }
  }
  for (const Port& output : program.outputs) mark(output.slots);
  for (const Check& check : program.checks) mark(Slots::Range(check.ok, 1));
  return read;
}

// `count` words of `whole`, from word `first` on.
Transfer PartOfTransfer(Transfer whole, int64_t first, int32_t in_arena, int32_t count) {
  whole.offset += first;
  whole.in_arena = in_arena;
  whole.count = count;
  return whole;
}

// Adds `run`, which comes after the others of its tensor, as one more row of the last if it can be.
void AddRun(std::vector<Transfer>& runs, const Transfer& run) {
  if (!runs.empty() && !IsExact(run.held)) {
    Transfer& last = runs.back();
    const bool is_alike =
        last.is_state == run.is_state && last.index == run.index && last.count == run.count;
    if (is_alike && last.rows == 1) {
      last.offset_step = static_cast<int32_t>(run.offset - last.offset);
      last.arena_step = run.in_arena - last.in_arena;
    }
    if (is_alike && run.offset == last.offset + int64_t{last.rows} * last.offset_step &&
        run.in_arena == last.in_arena + int64_t{last.rows} * last.arena_step) {
      ++last.rows;
      return;
    }
  }
  runs.push_back(run);
}

// Loads the elements marked in `read`, with short gaps between them, to consecutive places.
void PlanLoad(Planner& planner, const Slots& input, const std::vector<char>& read, Transfer whole) {
  std::vector<Transfer> runs;
  std::vector<int32_t> offsets(input.size());
  const int words = WordsPerElement(whole.held);
  int32_t size = 0;
  for (int64_t i = 0, end = 0; i < input.size(); ++i) {
    if (read[i] == 0) continue;
    if (runs.empty() || i - end >= kShortestRun) {
      runs.push_back(PartOfTransfer(whole, i * words, size, 0));
      end = i;
    }
    Transfer& run = runs.back();
    run.count += static_cast<int32_t>(i + 1 - end) * words;
    end = i + 1;
    size = run.in_arena + run.count;
    offsets[i] = size - words;
  }
  if (runs.empty()) return;
  // A run is loaded in whole vectors, wherever it starts.
  const Region region =
      planner.arena().Allocate(runs.back().in_arena + planner.Padded(runs.back().count));
  planner.arena().Assign(input, region, offsets);
  for (Transfer& run : runs) {
    run.in_arena = planner.Floats(region.first + run.in_arena);
    AddRun(planner.layout().loads, run);
  }
}

// Runs that take the words at `places` to the elements at `positions` of `whole`.
std::vector<Transfer> StoreRuns(const Places& places, const std::vector<int32_t>& positions,
                                Transfer whole) {
  std::vector<Transfer> runs;
  const int words = WordsPerElement(whole.held);
  for (size_t i = 0; i < positions.size(); ++i) {
    const Place place = places[i * words];
    if (i > 0 && place == places[i * words - 1] + 1 && positions[i] == positions[i - 1] + 1) {
      runs.back().count += words;
    } else {
      runs.push_back(PartOfTransfer(whole, int64_t{positions[i]} * words, place, words));
    }
  }
  return runs;
}

void PlanStore(Planner& planner, const Slots& output, const std::vector<int32_t>& positions,
               Transfer whole) {
  Places places = WordPlaces(planner, output);
  std::vector<Transfer> runs = StoreRuns(places, positions, whole);
  const bool scattered = runs.size() > 1 && std::ssize(runs) * kShortestRun > output.size();
  if (scattered || std::ranges::any_of(places, IsLiteral)) {
    std::iota(places.begin(), places.end(), Copy(planner, places));
    runs = StoreRuns(places, positions, whole);
  }
  for (Transfer& run : runs) {
    run.in_arena = planner.Floats(run.in_arena);
    AddRun(planner.layout().stores, run);
  }
}

}  // namespace

StateTraffic::StateTraffic(Program& program, const std::vector<StateBinding>& bindings)
    : bindings_(bindings), outputs_(static_cast<int>(program.outputs.size())) {
  const auto is_scatter = [](const Operation& operation) {
    return std::holds_alternative<Scatter>(operation.primitive);
  };
  std::optional<Dataflow> flow;
  if (std::ranges::any_of(program.operations, is_scatter)) flow.emplace(program);
  for (int i = 0; i < std::ssize(bindings); ++i) FindShifts(program, i, flow ? &*flow : nullptr);
  for (const Patch& patch : patches_) {
    program.outputs.push_back({.slots = patch.scatter.index});
    program.outputs.push_back({.slots = patch.scatter.updates});
  }
  FindLookups(program);
  for (const StateBinding& binding : bindings) {
    state_inputs_.push_back(binding.input);
    state_outputs_.push_back(binding.output);
  }
  for (int i = outputs_; i < std::ssize(program.outputs); ++i) state_outputs_.push_back(i);
}

// How many elements of the binding's output, from `position` on, are the same elements of its input
// after one scatter or several.
int64_t StateTraffic::FindPatches(const Program& program, const Dataflow& flow, int index,
                                  int64_t position) {
  const StateBinding& binding = bindings_[index];
  const Port& input = program.inputs[binding.input];
  const Slots& output = program.outputs[binding.output].slots;
  const int64_t offset = binding.offset + position * WordsPerElement(input.type);
  const Block& block = program.blocks[program.BlockOf(output[position])];
  if (block.first != output[position] || block.size > output.size() - position) return 0;
  std::vector<Patch> latest_first;
  Slots table = Slots::Range(block.first, block.size);
  for (std::optional<int> whole; table.IsRange() && (whole = WholeBlock(program, table));) {
    const auto* scatter =
        std::get_if<Scatter>(&program.operations[flow.producers[*whole]].primitive);
    if (scatter == nullptr) break;
    latest_first.push_back({*scatter, index, offset});
    table = scatter->table;
  }
  if (latest_first.empty() || !table.IsRange() || table.low() != input.slots[position]) return 0;
  for (int64_t i = 0; i < block.size; ++i) {
    if (output[position + i] != block.first + i) return 0;
  }
  patches_.insert(patches_.end(), latest_first.rbegin(), latest_first.rend());
  return block.size;
}

void StateTraffic::FindLookups(Program& program) const {
  for (Operation& operation : program.operations) {
    auto* lookup = std::get_if<Lookup>(&operation.primitive);
    Slots* table = lookup != nullptr ? std::get_if<Slots>(&lookup->table) : nullptr;
    if (table == nullptr || !table->IsRange()) continue;
    for (const StateBinding& binding : bindings_) {
      const Port& input = program.inputs[binding.input];
      if (table->low() < input.slots.low() || table->high() > input.slots.high()) continue;
      lookup->in_state =
          binding.offset + int64_t{table->low() - input.slots.low()} * WordsPerElement(input.type);
      *table = {};
      break;
    }
  }
}

// There is a `flow` if the program has a scatter.
void StateTraffic::FindShifts(Program& program, int index, const Dataflow* flow) {
  const StateBinding& binding = bindings_[index];
  const Slots& input = program.inputs[binding.input].slots;
  Slots& output = program.outputs[binding.output].slots;
  if (input.size() != output.size()) {
    Refuse("state '", program.inputs[binding.input].name,
           "' changes its size from one chunk to the next");
  }
  const int64_t words = WordsPerElement(program.inputs[binding.input].type);
  std::vector<int32_t> stored;
  std::vector<Slot> kept;
  // Whether all since the last shift is stored, and how much was before.
  bool joinable = false;
  int64_t stored_before = 0;
  for (int32_t i = 0; i < output.size();) {
    // A shift towards the front overwrites nothing that a later one reads.
    const int64_t from = output[i] - input.low();
    int32_t count = 0;
    while (from >= i && from + count < input.size() && output[i + count] == output[i] + count) {
      ++count;
    }
    if (count >= kShortestRun || count == output.size()) {
      const StateShift shift = {binding.offset + from * words, binding.offset + i * words,
                                count * words};
      // One move serves all the rows of a cache, since what lies between them is stored afterwards.
      if (joinable && shifts_.back().from - shifts_.back().to == shift.from - shift.to &&
          std::ssize(stored) - stored_before <= count) {
        shifts_.back().count = shift.to + shift.count - shifts_.back().to;
      } else if (from != i) {
        shifts_.push_back(shift);
      }
      joinable = from != i;
      stored_before = std::ssize(stored);
      i += count;
    } else if (const int64_t patched = flow ? FindPatches(program, *flow, index, i) : 0) {
      i += static_cast<int32_t>(patched);
      joinable = false;
    } else {
      kept.push_back(output[i]);
      stored.push_back(i++);
    }
  }
  output = Slots(std::move(kept));
  stored_.push_back(std::move(stored));
}

void StateTraffic::PlanLoads(Planner& planner) const {
  const Program& program = planner.program();
  int next_input = 0;
  for (int index = 0; index < std::ssize(program.inputs); ++index) {
    const Port& port = program.inputs[index];
    const Slots& input = port.slots;
    std::vector<char> read = SlotsRead(program, input);
    const auto binding = std::ranges::find(bindings_, index, &StateBinding::input);
    if (binding != bindings_.end()) {
      PlanLoad(planner, input, read,
               {.is_state = true,
                .index = static_cast<int>(binding - bindings_.begin()),
                .offset = binding->offset,
                .held = HeldAs(port.type)});
      continue;
    }
    // A NaN is refused wherever it is, so an input is loaded whole or not at all.
    std::ranges::fill(read, std::ranges::count(read, 1) > 0 ? 1 : 0);
    PlanLoad(
        planner, input, read,
        {.index = next_input++, .held = HeldAs(port.type), .may_be_missing = port.may_be_missing});
  }
}

void StateTraffic::PlanStateStores(Planner& planner) const {
  const Program& program = planner.program();
  for (int index = 0; index < std::ssize(bindings_); ++index) {
    const Port& output = program.outputs[bindings_[index].output];
    planner.SetNode(output.name);
    PlanStore(planner, output.slots, stored_[index],
              {.is_state = true,
               .index = index,
               .offset = bindings_[index].offset,
               .held = HeldAs(output.type),
               .may_be_missing = output.may_be_missing});
  }
  for (const auto& [scatter, index, offset] : patches_) {
    const int64_t words = scatter.updates.size() * WordsPerElement(scatter.type);
    planner.layout().patches.push_back(
        {.updates = PlanUpdates(planner, scatter),
         .index = index,
         .offset = offset,
         .saved = planner.Floats(planner.Scratch(words)),
         .may_be_missing = program.outputs[bindings_[index].output].may_be_missing});
  }
  planner.KeepScratch();
}

void StateTraffic::PlanOutputStores(Planner& planner) const {
  const Program& program = planner.program();
  int next_output = 0;
  for (int index = 0; index < outputs_; ++index) {
    if (std::ranges::count(state_outputs_, index) > 0) continue;
    const Port& output = program.outputs[index];
    planner.SetNode(output.name);
    PlanStore(planner, output.slots, Offsets({output.slots.size()}, {1}),
              {.index = next_output++, .held = HeldAs(output.type)});
  }
  for (const Check& check : program.checks) {
    planner.layout().checks.push_back(AsRows(planner, Slots::Range(check.ok, 1), 1).first);
  }
}

}  // namespace runnel

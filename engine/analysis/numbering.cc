#include "engine/analysis/numbering.h"

#include <algorithm>
#include <bit>

#include "engine/analysis/dataflow.h"
#include "engine/supervisor.h"

namespace runnel {
namespace {

class Numberer {
 public:
  Numberer(const Program& program, const std::map<std::string, Numbers>& inputs)
      : numbers_(SlotCount(program)) {
    for (const Port& input : program.inputs) {
      const Numbers& given = inputs.at(input.name);
      for (int64_t i = 0; i < input.slots.size(); ++i) numbers_[input.slots[i]] = given.at(i);
    }
    for (const Operation& operation : program.operations) {
      StopIfAsked();
      seed_ = operation.primitive.index();
      std::visit([&](const auto& primitive) { Number(primitive, operation.outputs); },
                 operation.primitive);
    }
  }

  Numbers Take() && { return std::move(numbers_); }

 private:
  uint64_t Run(uint64_t number, const Slots& slots, int64_t first, int64_t count,
               int64_t step = 1) const {
    for (int64_t i = 0; i < count && !slots.empty(); ++i) {
      number = MixNumbers(number, numbers_[slots[first + i * step]]);
    }
    return number;
  }
  uint64_t All(uint64_t number, const Slots& slots) const {
    return Run(number, slots, 0, slots.size());
  }
  uint64_t All(uint64_t number, const Factors& factors) const {
    const auto* matrix = std::get_if<Matrix>(&factors);
    return matrix ? MixNumbers(number, matrix->id().low) : All(number, std::get<Slots>(factors));
  }
  uint64_t Row(uint64_t number, const Grid& grid, int64_t row) const {
    for (int64_t column = 0; column < std::ssize(grid.columns); ++column) {
      number = MixNumbers(number, numbers_[grid.at(row, column)]);
    }
    return number;
  }
  // Numbers the elements of a vector that is, as a whole, `number`.
  void Spread(uint64_t number, const Slots& slots, int64_t first, int64_t count) {
    for (int64_t i = 0; i < count && !slots.empty(); ++i) {
      numbers_[slots[first + i]] = MixNumbers(number, i);
    }
  }

  void Number(const Input& /*input*/, const std::vector<Slots>& /*outputs*/) {}

  void Number(const Literal& literal, const std::vector<Slots>& outputs) {
    for (int64_t i = 0; i < outputs[0].size(); ++i) {
      numbers_[outputs[0][i]] =
          MixNumbers(seed_, literal.exact ? (*literal.exact)[i]
                                          : std::bit_cast<uint32_t>((*literal.values)[i]));
    }
  }

  void Number(const Map& map, const std::vector<Slots>& outputs) {
    const uint64_t function = MixNumbers(seed_, static_cast<uint64_t>(map.code.front().op));
    for (int64_t i = 0; i < outputs[0].size(); ++i) {
      uint64_t number = function;
      for (const Slots& operand : map.operands) number = MixNumbers(number, numbers_[operand[i]]);
      numbers_[outputs[0][i]] = number;
    }
  }

  void Number(const Reduce& reduce, const std::vector<Slots>& outputs) {
    const uint64_t function = MixNumbers(seed_, static_cast<uint64_t>(reduce.op));
    for (int64_t i = 0; i < outputs[0].size(); ++i) {
      const uint64_t number = Row(function, reduce.a, i);
      numbers_[outputs[0][i]] = reduce.b ? Row(number, *reduce.b, i) : number;
    }
  }

  void Number(const Product& product, const std::vector<Slots>& outputs) {
    const Matrix& weights = product.weights;
    const uint64_t function = weights.id().low;
    for (int64_t row = 0; row < std::ssize(product.a.rows); ++row) {
      Spread(Row(function, product.a, row), outputs[0], row * weights.columns, weights.columns);
    }
  }

  void Number(const DataProduct& p, const std::vector<Slots>& outputs) {
    Numbers columns(p.n);
    for (int64_t matrix = 0; matrix < p.count; ++matrix) {
      for (int64_t j = 0; j < p.n; ++j) {
        columns[j] = Run(seed_, p.b, matrix * p.k * p.n + j, p.k, p.n);
      }
      for (int64_t i = matrix * p.m; i < (matrix + 1) * p.m; ++i) {
        const uint64_t row = Run(seed_, p.a, i * p.k, p.k);
        for (int64_t j = 0; j < p.n; ++j) {
          numbers_[outputs[0][i * p.n + j]] = MixNumbers(row, columns[j]);
        }
      }
    }
  }

  // Each step is numbered from the elements of the state before it, so that it makes no difference
  // whether those came from this run or an earlier one.
  void Number(const Recurrence& layer, const std::vector<Slots>& outputs) {
    const Slots& y = outputs[0];
    const Slots& last_c = outputs[1];
    const int64_t hidden = layer.hidden;
    uint64_t function = All(All(seed_, layer.w), layer.r);
    for (const Slots* weights : {&layer.w_bias, &layer.r_bias, &layer.peepholes, &layer.lengths}) {
      function = All(function, *weights);
    }
    const Slots* h = &layer.h;
    int64_t h_first = 0;
    for (int64_t turn = 0; turn < layer.steps; ++turn) {
      const int64_t first_row = (layer.reverse ? layer.steps - 1 - turn : turn) * layer.batch;
      // Where a row stops hangs on the position, and one scale covers all rows.
      uint64_t step = layer.lengths.empty() ? function : MixNumbers(function, first_row);
      if (layer.cell.quantize_hidden) step = Run(step, *h, h_first, layer.batch * hidden);
      for (int64_t row = 0; row < layer.batch; ++row) {
        uint64_t number = Run(step, layer.x, (first_row + row) * layer.width, layer.width);
        number = Run(number, *h, h_first + row * hidden, hidden);
        number = Run(number, turn == 0 ? layer.c : last_c, row * hidden, hidden);
        Spread(number, y, (first_row + row) * hidden, hidden);
        Spread(~number, last_c, row * hidden, hidden);
      }
      h = &y;
      h_first = first_row * hidden;
    }
  }

  void Number(const Lookup& lookup, const std::vector<Slots>& outputs) {
    const uint64_t table = All(seed_, lookup.table);
    for (int64_t i = 0; i < lookup.index.size(); ++i) {
      Spread(Run(table, lookup.index, i, 1), outputs[0], i * lookup.width, lookup.width);
    }
  }

  void Number(const Scatter& scatter, const std::vector<Slots>& outputs) {
    const uint64_t function =
        MixNumbers(seed_, scatter.op ? static_cast<uint64_t>(*scatter.op) : 0);
    const uint64_t updates = All(All(function, scatter.index), scatter.updates);
    for (int64_t i = 0; i < outputs[0].size(); ++i) {
      numbers_[outputs[0][i]] = Run(MixNumbers(updates, i), scatter.table, i, 1);
    }
  }

  void Number(const TopK& top, const std::vector<Slots>& outputs) {
    for (int64_t row = 0; row < top.x.size() / top.length; ++row) {
      const uint64_t number =
          Run(MixNumbers(seed_, top.largest ? 1 : 0), top.x, row * top.length, top.length);
      Spread(number, outputs[0], row * top.k, top.k);
      Spread(~number, outputs[1], row * top.k, top.k);
    }
  }

  // Only a program that is to run has one.
  void Number(const While& /*loop*/, const std::vector<Slots>& /*outputs*/) {}

  Numbers numbers_;
  // Tells the kinds of primitive apart.
  uint64_t seed_ = 0;
};

}  // namespace

uint64_t MixNumbers(uint64_t a, uint64_t b) {
  uint64_t mixed = (std::rotl(a, 23) + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9 ^ b;
  mixed = (mixed ^ (mixed >> 31)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 29);
}

Numbers NumberSlots(const Program& program, const std::map<std::string, Numbers>& inputs) {
  return Numberer(program, inputs).Take();
}

Numbers NumbersOf(const Slots& slots, const Numbers& all) {
  Numbers numbers(slots.size());
  for (int64_t i = 0; i < slots.size(); ++i) numbers[i] = all[slots[i]];
  return numbers;
}

}  // namespace runnel

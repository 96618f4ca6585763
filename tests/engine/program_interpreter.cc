#include "tests/engine/program_interpreter.h"

#include <algorithm>
#include <cmath>

namespace runnel {
namespace {

using Doubles = std::vector<double>;

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// Each call returns an operation's outputs, end to end.
struct Interpreter {
  Doubles values;

  Doubles Read(const Slots& slots) const {
    Doubles read(slots.size());
    for (int64_t i = 0; i < slots.size(); ++i) read[i] = values[slots[i]];
    return read;
  }

  // A matrix comes row by row, or else column by column.
  Doubles Read(const Factors& factors, bool by_columns) const {
    if (const auto* slots = std::get_if<Slots>(&factors)) return Read(*slots);
    const auto& matrix = std::get<Matrix>(factors);
    const LoadedMatrix loaded(by_columns ? matrix.Transposed() : matrix);
    Doubles read(loaded.rows * loaded.columns);
    for (int64_t i = 0; i < std::ssize(read); ++i) {
      read[i] = loaded.at(i / loaded.columns, i % loaded.columns);
    }
    return read;
  }

  Doubles operator()(const Input& /*input*/) const { return {}; }
  Doubles operator()(const Literal& literal) const {
    return {literal.values->begin(), literal.values->end()};
  }

  Doubles operator()(const Map& map) const {
    Doubles out(map.operands[0].size());
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      const auto argument = [&](int which) {
        return static_cast<float>(values[map.operands[map.code[0].arguments[which]][i]]);
      };
      out[i] = Evaluate(map.code[0].op, argument(0), argument(1), argument(2));
    }
    return out;
  }

  Doubles operator()(const Reduce& reduce) const {
    Doubles out(reduce.a.rows.size(), Identity(reduce.op));
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      for (int64_t j = 0; j < std::ssize(reduce.a.columns); ++j) {
        const double term = values[reduce.a.at(i, j)] * (reduce.b ? values[reduce.b->at(i, j)] : 1);
        out[i] = reduce.op == ReduceOp::kSum ? out[i] + term
                                             : Evaluate(Combiner(reduce.op), out[i], term);
      }
    }
    return out;
  }

  Doubles operator()(const Product& product) const {
    const LoadedMatrix weights(product.weights);
    const int64_t width = weights.columns;
    Doubles out(product.a.rows.size() * width);
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      for (int64_t k = 0; k < product.weights.rows; ++k) {
        out[i] += values[product.a.at(i / width, k)] * weights.at(k, i % width);
      }
    }
    return out;
  }

  Doubles operator()(const DataProduct& p) const {
    Doubles out(p.count * p.m * p.n);
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      for (int64_t k = 0; k < p.k; ++k) {
        out[i] += values[p.a[i / p.n * p.k + k]] *
                  values[p.b[(i / (p.m * p.n) * p.k + k) * p.n + i % p.n]];
      }
    }
    return out;
  }

  Doubles operator()(const Lookup& lookup) const {
    const Doubles table = Read(lookup.table, false);
    Doubles out(lookup.index.size() * lookup.width);
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      const auto row = static_cast<int64_t>(values[lookup.index[i / lookup.width]]);
      out[i] = table[row * lookup.width + i % lookup.width];
    }
    return out;
  }

  Doubles Affine(const Factors& factors, const Slots& bias, const double* x) const {
    const Doubles weights = Read(factors, true);
    Doubles sums = Read(bias);
    const size_t depth = weights.size() / sums.size();
    for (size_t i = 0; i < weights.size(); ++i) sums[i / depth] += weights[i] * x[i % depth];
    return sums;
  }

  void Step(const Recurrence& layer, const double* x, double* h, double* c) const {
    const int64_t n = layer.hidden;
    const Doubles in = Affine(layer.w, layer.w_bias, x);
    const Doubles back = Affine(layer.r, layer.r_bias, h);
    const auto sum = [&](int64_t i) { return in[i] + back[i]; };
    Doubles reset(h, h + n);
    for (int64_t i = 0; i < n && layer.cell.kind == CellKind::kGru; ++i)
      reset[i] *= Sigmoid(sum(n + i));
    const Doubles late = Affine(layer.r, layer.r_bias, reset.data());
    for (int64_t i = 0; i < n; ++i) {
      if (layer.cell.kind == CellKind::kLstm) {
        c[i] = Sigmoid(sum(2 * n + i)) * c[i] + Sigmoid(sum(i)) * std::tanh(sum(3 * n + i));
        h[i] = Sigmoid(sum(n + i)) * std::tanh(c[i]);
      } else if (layer.cell.kind == CellKind::kGru) {
        const double past = layer.cell.linear_before_reset ? Sigmoid(sum(n + i)) * back[2 * n + i]
                                                           : late[2 * n + i];
        h[i] += (1 - Sigmoid(sum(i))) * (std::tanh(in[2 * n + i] + past) - h[i]);
      } else {
        h[i] = std::tanh(sum(i));
      }
    }
  }

  Doubles operator()(const Recurrence& layer) const {
    const Doubles x = Read(layer.x);
    Doubles h = Read(layer.h);
    Doubles c = layer.c.empty() ? h : Read(layer.c);
    Doubles out(layer.steps * h.size());
    for (int64_t i = 0; i < layer.steps; ++i) {
      const int64_t t = layer.reverse ? layer.steps - 1 - i : i;
      for (int64_t row = 0; row < layer.batch; ++row) {
        if (!layer.lengths.empty() && t >= values[layer.lengths[row]]) continue;
        Step(layer, &x[(t * layer.batch + row) * layer.width], &h[row * layer.hidden],
             &c[row * layer.hidden]);
      }
      std::ranges::copy(h, out.begin() + t * std::ssize(h));
    }
    if (!layer.c.empty()) out.insert(out.end(), c.begin(), c.end());
    return out;
  }
};

}  // namespace

std::vector<Doubles> Interpret(const Program& program,
                               const std::vector<std::vector<float>>& inputs) {
  Interpreter interpreter{Doubles(program.blocks.back().first + program.blocks.back().size)};
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::ranges::copy(inputs[i], interpreter.values.begin() + program.inputs[i].slots.low());
  }
  for (const Operation& operation : program.operations) {
    std::ranges::copy(std::visit(interpreter, operation.primitive),
                      interpreter.values.begin() + operation.outputs[0].low());
  }
  std::vector<Doubles> outputs;
  outputs.reserve(program.outputs.size());
  for (const Port& port : program.outputs) outputs.push_back(interpreter.Read(port.slots));
  return outputs;
}

}  // namespace runnel

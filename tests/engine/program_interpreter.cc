#include "tests/engine/program_interpreter.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace runnel {
namespace {

using Reals = std::vector<Real>;
using Wide = __int128_t;

Real Sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }

Real RealOf(Datum datum, DataType type) {
  if (IsFloat(type)) return DoubleOf(datum);
  return type == DataType::kUint64 ? static_cast<Real>(static_cast<uint64_t>(datum)) : datum;
}

Real InType(Wide integer, DataType type) {
  if (type == DataType::kBool) return integer != 0 ? 1 : 0;
  const Wide period = Wide{1} << 8 * ByteSize(type);
  const Wide low = TypeName(type).starts_with('u') ? 0 : -period / 2;
  return low + ((integer - low) & (period - 1));
}

// Shares no code with the engine's integers.
Real OfIntegers(MapOp op, DataType type, Wide a, Wide b, Wide c) {
  switch (op) {
    case MapOp::kCast:
      return InType(a, type);
    case MapOp::kNeg:
      return InType(-a, type);
    case MapOp::kAbs:
      return InType(a < 0 ? -a : a, type);
    case MapOp::kAdd:
      return InType(a + b, type);
    case MapOp::kSub:
      return InType(a - b, type);
    case MapOp::kMul:
      return InType(static_cast<uint64_t>(a) * static_cast<uint64_t>(b), type);
    case MapOp::kDiv:
      return InType(a / b, type);
    case MapOp::kFmod:
      return a % b;
    case MapOp::kMin:
      return std::min(a, b);
    case MapOp::kMax:
      return std::max(a, b);
    case MapOp::kEqual:
      return a == b ? 1 : 0;
    case MapOp::kLess:
      return a < b ? 1 : 0;
    case MapOp::kLessOrEqual:
      return a <= b ? 1 : 0;
    case MapOp::kWhere:
      return a != 0 ? b : c;
    default:
      throw std::logic_error("the interpreter has no such function of integers");
  }
}

Real ResultOf(MapOp op, DataType type, Real a, Real b, Real c = 0) {
  if (type == DataType::kFloat32) return Evaluate(op, a, b, c);
  if (!IsFloat(type)) return OfIntegers(op, type, a, b, c);
  return DoubleOf(EvaluateExactly(op, type, DatumOf(a), DatumOf(b), DatumOf(c)));
}

// Each call returns an operation's outputs, end to end.
struct Interpreter {
  Reals values;
  // How the output of the operation in hand is held.
  DataType held = DataType::kFloat32;

  Reals Read(const Slots& slots) const {
    Reals read(slots.size());
    for (int64_t i = 0; i < slots.size(); ++i) read[i] = values[slots[i]];
    return read;
  }

  // A matrix comes row by row, or else column by column.
  Reals Read(const Factors& factors, bool by_columns) const {
    if (const auto* slots = std::get_if<Slots>(&factors)) return Read(*slots);
    const auto& matrix = std::get<Matrix>(factors);
    const LoadedMatrix loaded(by_columns ? matrix.Transposed() : matrix);
    Reals read(loaded.rows * loaded.columns);
    for (int64_t i = 0; i < std::ssize(read); ++i) {
      read[i] = loaded.at(i / loaded.columns, i % loaded.columns);
    }
    return read;
  }

  Reals operator()(const Input& /*input*/) const { return {}; }
  Reals operator()(const Literal& literal) const {
    if (!literal.exact) return {literal.values->begin(), literal.values->end()};
    Reals out;
    for (const Datum datum : *literal.exact) out.push_back(RealOf(datum, held));
    return out;
  }

  Reals operator()(const Map& map) const {
    Reals out(map.operands[0].size());
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      const auto argument = [&](int which) {
        return values[map.operands[map.code[0].arguments[which]][i]];
      };
      out[i] = ResultOf(map.code[0].op, map.type, argument(0), argument(1), argument(2));
    }
    return out;
  }

  Reals operator()(const Reduce& reduce) const {
    Reals out(reduce.a.rows.size());
    const bool is_float_sum = reduce.op == ReduceOp::kSum && reduce.type == DataType::kFloat32;
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      for (int64_t j = 0; j < std::ssize(reduce.a.columns); ++j) {
        const Real term = values[reduce.a.at(i, j)] * (reduce.b ? values[reduce.b->at(i, j)] : 1);
        out[i] = is_float_sum || j == 0 ? out[i] + term
                                        : ResultOf(Combiner(reduce.op), reduce.type, out[i], term);
      }
    }
    return out;
  }

  Reals operator()(const Product& product) const {
    const LoadedMatrix weights(product.weights);
    const int64_t width = weights.columns;
    Reals out(product.a.rows.size() * width);
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      for (int64_t k = 0; k < product.weights.rows; ++k) {
        out[i] += values[product.a.at(i / width, k)] * weights.at(k, i % width);
      }
    }
    return out;
  }

  Reals operator()(const DataProduct& p) const {
    Reals out(p.count * p.m * p.n);
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      for (int64_t k = 0; k < p.k; ++k) {
        out[i] += values[p.a[i / p.n * p.k + k]] *
                  values[p.b[(i / (p.m * p.n) * p.k + k) * p.n + i % p.n]];
      }
    }
    return out;
  }

  Reals operator()(const Lookup& lookup) const {
    const Reals table = Read(lookup.table, false);
    Reals out(lookup.index.size() * lookup.width);
    for (int64_t i = 0; i < std::ssize(out); ++i) {
      const auto row = static_cast<int64_t>(values[lookup.index[i / lookup.width]]);
      out[i] = table[row * lookup.width + i % lookup.width];
    }
    return out;
  }

  Reals operator()(const Scatter& scatter) const {
    Reals out = Read(scatter.table);
    for (int64_t i = 0; i < scatter.updates.size(); ++i) {
      const auto row = static_cast<int64_t>(values[scatter.index[i / scatter.width]]);
      Real& element = out.at(row * scatter.width + i % scatter.width);
      const Real update = values[scatter.updates[i]];
      element = scatter.op ? ResultOf(*scatter.op, scatter.type, element, update) : update;
    }
    return out;
  }

  Reals operator()(const TopK& top) const {
    Reals best, positions;
    for (int64_t first = 0; first < top.x.size(); first += top.length) {
      std::vector<std::pair<Real, int64_t>> row;
      const Real sign = top.largest ? -1 : 1;
      for (int64_t i = 0; i < top.length; ++i) row.emplace_back(sign * values[top.x[first + i]], i);
      std::ranges::sort(row);
      for (const auto& [value, position] : std::span(row).first(top.k)) {
        best.push_back(sign * value);
        positions.push_back(position);
      }
    }
    best.insert(best.end(), positions.begin(), positions.end());
    return best;
  }

  Reals operator()(const While& /*loop*/) const {
    throw std::logic_error("subprograms are tested against ONNX Runtime");
  }

  Reals Affine(const Factors& factors, const Slots& bias, const Real* x) const {
    const Reals weights = Read(factors, true);
    Reals sums = Read(bias);
    const size_t depth = weights.size() / sums.size();
    for (size_t i = 0; i < weights.size(); ++i) sums[i / depth] += weights[i] * x[i % depth];
    return sums;
  }

  void Step(const Recurrence& layer, const Real* x, Real* h, Real* c) const {
    const int64_t n = layer.hidden;
    const Reals in = Affine(layer.w, layer.w_bias, x);
    const Reals back = Affine(layer.r, layer.r_bias, h);
    const auto sum = [&](int64_t i) { return in[i] + back[i]; };
    Reals reset(h, h + n);
    for (int64_t i = 0; i < n && layer.cell.kind == CellKind::kGru; ++i)
      reset[i] *= Sigmoid(sum(n + i));
    const Reals late = Affine(layer.r, layer.r_bias, reset.data());
    for (int64_t i = 0; i < n; ++i) {
      if (layer.cell.kind == CellKind::kLstm) {
        c[i] = Sigmoid(sum(2 * n + i)) * c[i] + Sigmoid(sum(i)) * std::tanh(sum(3 * n + i));
        h[i] = Sigmoid(sum(n + i)) * std::tanh(c[i]);
      } else if (layer.cell.kind == CellKind::kGru) {
        const Real past = layer.cell.linear_before_reset ? Sigmoid(sum(n + i)) * back[2 * n + i]
                                                         : late[2 * n + i];
        h[i] += (1 - Sigmoid(sum(i))) * (std::tanh(in[2 * n + i] + past) - h[i]);
      } else {
        h[i] = std::tanh(sum(i));
      }
    }
  }

  Reals operator()(const Recurrence& layer) const {
    const Reals x = Read(layer.x);
    Reals h = Read(layer.h);
    Reals c = layer.c.empty() ? h : Read(layer.c);
    Reals out(layer.steps * h.size());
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

Reals RealsIn(const std::vector<float>& words, DataType type) {
  if (!IsExact(type)) return {words.begin(), words.end()};
  Reals reals;
  for (size_t i = 0; i < words.size(); i += 2) {
    reals.push_back(RealOf(ReadDatum(type, &words[i]), type));
  }
  return reals;
}

std::vector<Reals> Interpret(const Program& program,
                             const std::vector<std::vector<float>>& inputs) {
  Interpreter interpreter{Reals(program.blocks.back().first + program.blocks.back().size)};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = program.inputs[i];
    std::ranges::copy(RealsIn(inputs[i], port.type), interpreter.values.begin() + port.slots.low());
  }
  for (const Operation& operation : program.operations) {
    interpreter.held = program.blocks[program.BlockOf(operation.outputs[0].low())].type;
    std::ranges::copy(std::visit(interpreter, operation.primitive),
                      interpreter.values.begin() + operation.outputs[0].low());
  }
  std::vector<Reals> outputs;
  outputs.reserve(program.outputs.size());
  for (const Port& port : program.outputs) outputs.push_back(interpreter.Read(port.slots));
  return outputs;
}

}  // namespace runnel

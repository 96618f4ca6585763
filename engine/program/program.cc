#include "engine/program/program.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "engine/overloaded.h"

namespace runnel {
namespace {

// Adds the first `count` marks to those that are `shift` further on. From the back, a word at a
// time.
void MarkShifted(char* marks, int64_t count, int64_t shift) {
  constexpr int64_t kWord = sizeof(uint64_t);
  for (; count >= kWord; count -= kWord) {
    uint64_t from = 0;
    uint64_t to = 0;
    std::memcpy(&from, marks + count - kWord, kWord);
    std::memcpy(&to, marks + count - kWord + shift, kWord);
    to |= from;
    std::memcpy(marks + count - kWord + shift, &to, kWord);
  }
  while (count-- > 0) marks[count + shift] |= marks[count];
}

}  // namespace

Slots Grid::Elements() const {
  const IndexList offsets(columns);
  const std::optional<Strided> row = offsets.strided();
  if (row) {
    IndexList all = rows.Plus(offsets[0]);
    for (const Strided::Axis axis : row->axes()) all = all.Spread(axis.size, axis.stride);
    return source.At(all);
  }
  std::vector<int32_t> all;
  all.reserve(rows.size() * columns.size());
  for (const int32_t first : rows.ToVector()) {
    for (const int32_t column : columns) all.push_back(first + column);
  }
  return source.At(std::move(all));
}

std::vector<char> Grid::ElementsRead() const {
  std::vector<char> read(source.size());
  const std::optional<Strided> strided = rows.strided();
  const std::vector<int32_t> firsts = strided ? std::vector{rows.low()} : rows.ToVector();
  for (const int32_t first : firsts) {
    for (const int32_t column : columns) read[first + column] = 1;
  }
  if (!strided) return read;
  // The lowest row's marks spread along each axis of the rows in turn, doubling as they go.
  int64_t end = rows.low() + std::ranges::max(columns) + 1;
  for (size_t i = strided->axes().size(); i-- > 0;) {
    const Strided::Axis axis = strided->axes()[i];
    for (int64_t done = 1; done < axis.size;) {
      const int64_t more = std::min(done, axis.size - done);
      const int64_t shift = more * std::abs(axis.stride);
      MarkShifted(read.data(), end, shift);
      end += shift;
      done += more;
    }
  }
  return read;
}

std::vector<const Slots*> Operands(const Primitive& primitive) {
  using List = std::vector<const Slots*>;
  const auto without_matrices = [](List list) {
    std::erase(list, nullptr);
    return list;
  };
  return std::visit(
      Overloaded{
          [](const Input&) { return List{}; },
          [](const Literal&) { return List{}; },
          [](const Map& map) {
            List list;
            for (const Slots& operand : map.operands) list.push_back(&operand);
            return list;
          },
          [](const Reduce& reduce) {
            return reduce.b ? List{&reduce.a.source, &reduce.b->source} : List{&reduce.a.source};
          },
          [](const Product& product) {
            return List{&product.a.source, &product.other, &product.scale};
          },
          [](const DataProduct& product) {
            return List{&product.a, &product.b};
          },
          [&](const Recurrence& layer) {
            return without_matrices({&layer.x, std::get_if<Slots>(&layer.w),
                                     std::get_if<Slots>(&layer.r), &layer.w_bias, &layer.r_bias,
                                     &layer.peepholes, &layer.h, &layer.c, &layer.lengths,
                                     &layer.x_step});
          },
          [&](const Lookup& lookup) {
            return without_matrices({std::get_if<Slots>(&lookup.table), &lookup.index});
          },
          [](const Scatter& scatter) {
            return List{&scatter.table, &scatter.index, &scatter.updates};
          },
          [](const TopK& top) { return List{&top.x}; },
          [](const While& loop) {
            List list;
            for (const Slots& initial : loop.initial) list.push_back(&initial);
            return list;
          },
      },
      primitive);
}

int Program::BlockOf(Slot slot) const {
  return static_cast<int>(std::ranges::upper_bound(blocks, slot, {}, &Block::first) -
                          blocks.begin() - 1);
}

std::vector<int> Program::BlocksOf(const Slots& slots) const {
  if (slots.empty()) return {};
  const int first = BlockOf(slots.low());
  const int last = BlockOf(slots.high());
  std::vector<int> found;
  if (first == last || slots.IsRange()) {
    for (int block = first; block <= last; ++block) found.push_back(block);
    return found;
  }
  for (const Slots& part : slots.parts())
    std::ranges::copy(BlocksOf(part), std::back_inserter(found));
  const Block* current = nullptr;
  for (const Slot slot : slots.parts().empty() ? slots.ToVector() : std::vector<Slot>()) {
    if (slot == kZeroSlot) continue;  // Padding would otherwise start a search in every row.
    if (current != nullptr && slot >= current->first && slot - current->first < current->size) {
      continue;
    }
    found.push_back(BlockOf(slot));
    current = &blocks[found.back()];
  }
  found.push_back(first);
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

std::optional<float> Program::LiteralAt(Slot slot) const {
  const Block& block = blocks[BlockOf(slot)];
  if (!block.values) return std::nullopt;
  return (*block.values)[slot - block.first];
}

std::optional<Datum> Program::LiteralAt(Slot slot, DataType type) const {
  const Block& block = blocks[BlockOf(slot)];
  if (!block.values) return std::nullopt;
  const int64_t i = slot - block.first;
  return CastDatum(block.exact ? (*block.exact)[i] : DatumOf((*block.values)[i]), block.type, type);
}

SharedFloats Program::LiteralWords(const Slots& slots, DataType type) const {
  if (!IsExact(type)) return Literals(slots);
  std::vector<float> words(2 * slots.size());
  for (int64_t i = 0; i < slots.size(); ++i) {
    const std::optional<Datum> datum = LiteralAt(slots[i], type);
    if (!datum) return nullptr;
    WriteDatum(*datum, DataType::kInt64, &words[2 * i]);
  }
  return std::make_shared<const std::vector<float>>(std::move(words));
}

bool Program::HoldsAsFloats(const Slots& slots) const {
  return std::ranges::none_of(BlocksOf(slots),
                              [&](int block) { return IsExact(blocks[block].type); });
}

SharedFloats Program::Literals(const Slots& slots) const {
  if (slots.empty()) return std::make_shared<const std::vector<float>>();
  const Block* block = &blocks[BlockOf(slots.high())];
  if (!block->values) return nullptr;
  if (slots.IsRange() && slots.low() == block->first && slots.size() == block->size) {
    return block->values;
  }
  std::vector<float> values(slots.size());
  for (int64_t i = 0; i < slots.size(); ++i) {
    const Slot slot = slots[i];
    if (slot < block->first || slot - block->first >= block->size) {
      block = &blocks[BlockOf(slot)];
      if (!block->values) return nullptr;
    }
    values[i] = (*block->values)[slot - block->first];
  }
  return std::make_shared<const std::vector<float>>(std::move(values));
}

}  // namespace runnel

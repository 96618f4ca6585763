#include "engine/analysis/output_parts.h"

#include <algorithm>
#include <map>

namespace runnel {
namespace {

// An output of more pieces is a sequence that was unrolled.
constexpr size_t kMostPieces = 256;

}  // namespace

std::vector<OutputPart> PartsOf(const Program& program, const Port& output,
                                const std::set<int64_t>& sizes) {
  std::vector<std::vector<int64_t>> pieces;
  std::map<int, size_t> piece_of_block;
  for (int64_t i = 0; i < output.slots.size(); ++i) {
    const auto [entry, is_new] =
        piece_of_block.try_emplace(program.BlockOf(output.slots[i]), pieces.size());
    if (is_new) pieces.emplace_back();
    if (pieces.size() > kMostPieces) return {};
    pieces[entry->second].push_back(i);
  }
  std::vector<OutputPart> parts;
  for (size_t first = 0; first < pieces.size(); ++first) {
    OutputPart part{.output = output.name, .output_size = output.slots.size()};
    for (size_t last = first; last < pieces.size() && std::ssize(part.elements) < *sizes.rbegin();
         ++last) {
      part.elements.insert(part.elements.end(), pieces[last].begin(), pieces[last].end());
      const int64_t size = std::ssize(part.elements);
      if (!sizes.contains(size) || size == part.output_size) continue;
      std::ranges::sort(part.elements);
      parts.push_back(part);
    }
  }
  return parts;
}

}  // namespace runnel

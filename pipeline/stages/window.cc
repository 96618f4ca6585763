#include "pipeline/stages/window.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "pipeline/inputs.h"
#include "pipeline/stages/flow.h"

namespace runnel {
namespace {

// The item that stands for `index`, which lies outside a signal of `length`.
int64_t EdgeItem(Edges edges, int64_t index, int64_t length) {
  if (edges == Edges::kRepeated) return std::clamp<int64_t>(index, 0, length - 1);
  const int64_t turn = (index % (2 * length) + 2 * length) % (2 * length);
  return turn < length ? turn : 2 * length - 1 - turn;
}

// `held` starts with item `start`, and its items from 0 to `length` are the signal's own.
void FillEdges(Edges edges, int64_t start, int64_t length, int64_t width, std::span<float> held) {
  const int64_t end = start + std::ssize(held) / width;
  for (const auto& [from, to] : {std::pair(start, int64_t{0}), std::pair(length, end)}) {
    for (int64_t index = std::max(from, start); index < to; ++index) {
      const int64_t source = std::clamp(EdgeItem(edges, index, length), start, end - 1);
      std::copy_n(&held[(source - start) * width], width, &held[(index - start) * width]);
    }
  }
}

}  // namespace

BufferSpec Windowing::Buffer(std::string name, int64_t width) const {
  BufferSpec buffer{.name = std::move(name),
                    .initial = lead * width,
                    .most = window * width,
                    .fill = fill,
                    .layout = {window, hop, width}};
  if (lead != window - hop) buffer.layout.push_back(lead);
  return buffer;
}

absl::Status WindowStage::Run(Flow& flow) const {
  const Signal& items = flow.signal(in);
  // After an update has shortened the hop, windows may be whole with no new item.
  if (items.count == 0 && !flow.closes() && flow.held(buffer) < windowing.window * width) {
    return absl::OkStatus();
  }
  std::vector<float>& held = flow.Hold(buffer, items, width);
  Signal& windows = flow.signal(out);
  const auto [window, hop, lead, tail, edges, fill] = windowing;
  const int64_t length = items.first + items.count;
  windows.count = windowing.WindowsIn(std::ssize(held) / width);
  if (flow.closes() && length > 0) {
    windows.count = std::max(windows.count, (length + tail + hop - 1) / hop - windows.first);
    const int64_t needed = ((windows.count - 1) * hop + window) * width;
    held.resize(std::max(needed, std::ssize(held)), fill);
  }
  if (edges != Edges::kFilled && windows.count > 0 && (windows.first == 0 || flow.closes())) {
    FillEdges(edges, windows.first * hop - lead, length, width, held);
  }
  windows.data = reinterpret_cast<const std::byte*>(held.data());
  windows.stride = hop * width * int64_t{sizeof(float)};
  flow.Release(buffer, windows.count * hop * width);
  return absl::OkStatus();
}

void WindowStage::Count(Counts& counts) const {
  const int64_t items = windowing.lead + counts.items[in];
  counts.items[out] = windowing.WindowsIn(items);
  counts.held[buffer] = (items - counts.items[out] * windowing.hop) * width;
}

absl::Status OverlapStage::Run(Flow& flow) const {
  const Signal& blocks = flow.signal(in);
  if (blocks.count == 0) return absl::OkStatus();
  std::vector<float>& sums = flow.overlap(overlap);
  const int64_t length = blocks.count * hop;
  const std::span<float> all(flow.EmitFloats(out, length + block - hop, 1), length + block - hop);
  std::ranges::copy(sums, all.begin());
  for (int64_t i = 0; i < blocks.count; ++i) {
    const float* values = blocks.floats(i);
    float* place = &all[i * hop];
    std::transform(place, place + block - hop, values, place, std::plus());
    std::copy_n(values + block - hop, hop, place + block - hop);
  }
  if (!AllFinite(all)) return NotFinite(name);
  sums.assign(all.begin() + length, all.end());
  Signal& samples = flow.signal(out);
  const int64_t early = std::clamp<int64_t>(delay - blocks.first * hop, 0, length);
  samples.data = samples.item(early);
  samples.count = length - early;
  if (flow.closes()) {
    samples.count = std::clamp<int64_t>(flow.samples_taken() - samples.first, 0, samples.count);
  }
  return absl::OkStatus();
}

BufferSpec OverlapStage::Buffer() const {
  BufferSpec sums{.name = name, .initial = block - hop, .most = block, .layout = {block, hop}};
  if (delay != 0) sums.layout.push_back(delay);
  return sums;
}

void OverlapStage::Count(Counts& counts) const {
  counts.items[out] = std::max<int64_t>(counts.items[in] * hop - delay, 0);
}

}  // namespace runnel

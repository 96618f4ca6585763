#include "engine/values/weight_pool.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace runnel {
namespace {

// Stays in L2.
constexpr int64_t kBytesInPiece = 256 << 10;
// A shorter read fetches this many elements, since its neighbours are likely to be next.
constexpr int64_t kFewestFetched = 1024;

void ReadAsFloats(const OffsetReader& read, DataType type, int64_t first, std::span<float> out) {
  const auto width = static_cast<int64_t>(ByteSize(type));
  if (type == DataType::kFloat32) return read(first * width, std::as_writable_bytes(out));
  std::vector<std::byte> bytes(out.size() * width);
  read(first * width, bytes);
  ToFloats(type, bytes.data(), out);
}

// Serves short reads of `size` elements from a window, so that few of them reach the file.
Weights::Reader ThroughWindow(Weights::Reader read, int64_t size) {
  return [read = std::move(read), size, window = std::vector<float>(), start = int64_t{0}](
             int64_t first, std::span<float> out) mutable {
    if (std::ssize(out) >= kFewestFetched) return read(first, out);
    if (first < start || first + std::ssize(out) > start + std::ssize(window)) {
      start = first - first % kFewestFetched;
      window.resize(std::min(2 * kFewestFetched, size - start));
      read(start, window);
    }
    std::copy_n(window.begin() + (first - start), out.size(), out.begin());
  };
}

Weights::Reader TypedReader(OffsetReader read, DataType type) {
  return [read = std::move(read), type](int64_t first, std::span<float> out) {
    ReadAsFloats(read, type, first, out);
  };
}

}  // namespace

OffsetReader ReaderOf(std::string bytes) {
  return [held = std::make_shared<const std::string>(std::move(bytes))](int64_t offset,
                                                                        std::span<std::byte> out) {
    std::copy_n(reinterpret_cast<const std::byte*>(held->data()) + offset, out.size(), out.begin());
  };
}

void ForEachPiece(const OffsetReader& read, int64_t size,
                  const std::function<void(std::span<const std::byte>)>& visit) {
  std::vector<std::byte> piece;
  for (int64_t offset = 0; offset < size; offset += kBytesInPiece) {
    piece.resize(std::min(kBytesInPiece, size - offset));
    read(offset, piece);
    visit(piece);
  }
}

StoredWeights::StoredWeights(WeightsId id, DataType type, int64_t size, OffsetReader file)
    : Weights(id, size), type_(type), file_(std::move(file)) {}

std::optional<Weights::Origin> StoredWeights::origin() const {
  return Origin{.stored = const_cast<StoredWeights*>(this), .first = 0, .is_copy = true};
}

Weights::Reader StoredWeights::Open() const {
  return [this, from_file = ThroughWindow(TypedReader(file_, type_), size())](
             int64_t first, std::span<float> out) {
    while (!out.empty()) {
      const auto next = parts_.upper_bound(first);
      const auto part = next == parts_.begin() ? parts_.end() : std::prev(next);
      const bool is_held = part != parts_.end() && first < part->first + part->second.count;
      const int64_t end = is_held                ? part->first + part->second.count
                          : next == parts_.end() ? size()
                                                 : next->first;
      const std::span<float> some = out.first(std::min(end - first, std::ssize(out)));
      is_held ? part->second.read(first - part->first, some) : from_file(first, some);
      first += std::ssize(some);
      out = out.subspan(some.size());
    }
  };
}

void StoredWeights::Adopt(int64_t first, int64_t count, Reader packed) {
  const auto after = parts_.lower_bound(first + count);
  if (after != parts_.begin() && std::prev(after)->first + std::prev(after)->second.count > first) {
    return;
  }
  parts_[first] = {count, std::move(packed)};
}

void StoredWeights::LeaveFile() {
  const auto width = static_cast<int64_t>(ByteSize(type_));
  if (parts_.empty() && type_ == DataType::kFloat32) {
    // Plans that take it as a literal share this copy.
    Adopt(0, size(), ReaderOf(ReadAll()));
  }
  for (int64_t first = 0; first < size(); first += parts_.at(first).count) {
    const auto next = parts_.lower_bound(first);
    const int64_t count = (next == parts_.end() ? size() : next->first) - first;
    if (count == 0) continue;
    std::string bytes(count * width, '\0');
    file_(first * width, std::as_writable_bytes(std::span(bytes)));
    Adopt(first, count, TypedReader(ReaderOf(std::move(bytes)), type_));
  }
  file_ = nullptr;
}

bool WeightPool::Takes(DataType type, int64_t size) {
  return size >= kFewestWeights && type != DataType::kBool &&
         (type == DataType::kFloat32 || ByteSize(type) < sizeof(float));
}

Value WeightPool::Add(DataType type, const Shape& shape, OffsetReader bytes) {
  const int64_t size = ElementCount(shape);
  WeightsId id = WeightsId().With({static_cast<int64_t>(type)});
  ForEachPiece(bytes, size * static_cast<int64_t>(ByteSize(type)),
               [&](std::span<const std::byte> piece) { id = id.With(piece); });
  std::shared_ptr<StoredWeights> stored = stored_[id].lock();
  if (!stored) {
    stored_[id] = stored = std::make_shared<StoredWeights>(id, type, size, std::move(bytes));
  }
  return {type, shape, SharedWeights(std::move(stored))};
}

Value WeightPool::Add(const Value& constant) {
  if (constant.weights() != nullptr || !Takes(constant.type(), constant.size())) return constant;
  // A float16 that was computed may have all the digits of a float32.
  const DataType type = IsFloat(constant.type()) ? DataType::kFloat32 : constant.type();
  std::string bytes(constant.size() * ByteSize(type), '\0');
  FromFloats(*constant.AsFloats(), type, bytes.data());
  return {constant.type(), constant.shape(),
          Add(type, constant.shape(), ReaderOf(std::move(bytes))).elements()};
}

void WeightPool::LeaveFiles() {
  for (const auto& [id, weights] : std::exchange(stored_, {})) {
    if (const std::shared_ptr<StoredWeights> stored = weights.lock()) stored->LeaveFile();
  }
}

}  // namespace runnel

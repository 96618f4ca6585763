// Writes and reads the little-endian fields of checkpoints and origins.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace runnel {

static_assert(std::endian::native == std::endian::little);

template <typename T>
void Append(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// A count, and then the elements.
template <typename Range>
void AppendCounted(std::string& out, const Range& range) {
  Append(out, static_cast<uint32_t>(range.size()));
  out.append(reinterpret_cast<const char*>(range.data()), std::span(range).size_bytes());
}

// Reading past the end gives zeros and empty texts, and is remembered.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view Bytes(size_t size) {
    overran_ |= size > rest_.size();
    if (overran_) return {};
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }
  template <typename T>
  T Read() {
    T value{};
    const std::string_view bytes = Bytes(sizeof value);
    std::ranges::copy(bytes, reinterpret_cast<char*>(&value));
    return value;
  }
  std::string_view Counted(size_t element_size = 1) {
    return Bytes(Read<uint32_t>() * element_size);
  }
  bool overran() const { return overran_; }
  bool finished() const { return rest_.empty() && !overran_; }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

}  // namespace runnel

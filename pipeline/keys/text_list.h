// Many short texts in one buffer, so that a thousand of them take no thousand allocations.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace runnel {

class TextList {
 public:
  TextList() = default;
  TextList(std::initializer_list<std::string_view> texts) {
    for (const std::string_view text : texts) Add(text);
  }

  // Append the next text to this, and then call EndText.
  std::string& buffer() { return buffer_; }
  void EndText() { ends_.push_back(buffer_.size()); }
  void Add(std::string_view text) {
    buffer_.append(text);
    EndText();
  }
  void Clear() {
    buffer_.clear();
    ends_.clear();
  }

  size_t size() const { return ends_.size(); }
  // Lasts until the list changes.
  std::string_view operator[](size_t index) const {
    const size_t start = index == 0 ? 0 : ends_[index - 1];
    return {buffer_.data() + start, ends_[index] - start};
  }

 private:
  std::string buffer_;
  std::vector<size_t> ends_;
};

}  // namespace runnel

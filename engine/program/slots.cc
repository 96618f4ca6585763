#include "engine/program/slots.h"

#include <algorithm>

namespace runnel {

Slots::Slots(std::vector<Slot> list) : size_(static_cast<int64_t>(list.size())) {
  if (list.empty()) return;
  low_ = high_ = list[0];
  bool consecutive = true;
  for (size_t i = 1; i < list.size(); ++i) {
    low_ = std::min(low_, list[i]);
    high_ = std::max(high_, list[i]);
    consecutive &= list[i] == list[i - 1] + 1;
  }
  if (low_ == high_) {
    step_ = 0;
  } else if (!consecutive) {
    list_ = std::make_shared<const std::vector<Slot>>(std::move(list));
  }
}

bool Slots::operator==(const Slots& other) const {
  if (size_ != other.size_ || low_ != other.low_ || high_ != other.high_) return false;
  return list_ == other.list_ || (list_ && other.list_ && *list_ == *other.list_);
}

}  // namespace runnel

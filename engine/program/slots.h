// A slot names one scalar of one stream. Moving data is only a matter of listing slots anew.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace runnel {

using Slot = int32_t;

// An immutable list of slots, cheap to copy. Ranges and repeats take no memory.
class Slots {
 public:
  Slots() = default;
  explicit Slots(std::vector<Slot> list);
  static Slots Range(Slot first, int64_t count) { return {first, 1, count}; }
  static Slots Repeat(Slot slot, int64_t count) { return {slot, 0, count}; }

  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Slot operator[](int64_t i) const { return list_ ? (*list_)[i] : low_ + step_ * i; }
  bool IsRange() const { return !list_ && (step_ == 1 || size_ <= 1); }
  bool IsRepeat() const { return !list_ && (step_ == 0 || size_ <= 1); }
  // Bounds on the slots, both inclusive.
  Slot low() const { return low_; }
  Slot high() const { return high_; }

  bool operator==(const Slots& other) const;

 private:
  Slots(Slot first, int32_t step, int64_t count)
      : size_(count), low_(first), high_(first + step * (count - 1)), step_(step) {}

  std::shared_ptr<const std::vector<Slot>> list_;
  int64_t size_ = 0;
  Slot low_ = 0;
  Slot high_ = -1;
  int32_t step_ = 1;
};

}  // namespace runnel

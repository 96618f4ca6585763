// A first-in, first-out queue that allocates nothing.
#pragma once

#include <cstdint>

namespace runnel {

// Links its items through their member `T* next`, so an item is in one queue at most.
template <typename T>
class IntrusiveQueue {
 public:
  bool empty() const { return size_ == 0; }
  int64_t size() const { return size_; }

  void Push(T& item) {
    (empty() ? head_ : tail_->next) = &item;
    tail_ = &item;
    ++size_;
  }

  // For both, the queue must not be empty.
  const T& front() const { return *head_; }
  T& Pop() {
    T& item = *head_;
    head_ = item.next;
    --size_;
    return item;
  }

 private:
  T* head_ = nullptr;
  T* tail_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace runnel

// A stage's own state, as a struct of doubles. They hold counts of samples exactly, and no value
// that a checkpoint brings can make them overflow.
#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "engine/model.h"

namespace runnel {

template <class Numbers>
StreamState AsState(const Numbers& numbers) {
  StreamState state(sizeof numbers / sizeof(float));
  std::memcpy(state.data(), &numbers, sizeof numbers);
  return state;
}

// Reads the numbers from the front of `words`, and writes them back when it goes.
template <class Numbers>
class HeldNumbers : public Numbers {
 public:
  explicit HeldNumbers(std::span<float> words) : words_(words.data()) {
    std::memcpy(static_cast<void*>(static_cast<Numbers*>(this)), words_, sizeof(Numbers));
  }
  ~HeldNumbers() { std::memcpy(words_, static_cast<Numbers*>(this), sizeof(Numbers)); }
  HeldNumbers(const HeldNumbers&) = delete;
  HeldNumbers& operator=(const HeldNumbers&) = delete;

 private:
  float* words_;
};

}  // namespace runnel

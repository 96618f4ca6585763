// A constant that may be too large to copy or scan at each compile: a tensor of the file, or what
// follows from one. It is known by its id, and its elements are computed only as they are read.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <typeindex>
#include <vector>

namespace runnel {

using SharedFloats = std::shared_ptr<const std::vector<float>>;

// A smaller constant costs less as a plain vector.
inline constexpr int64_t kFewestWeights = 1024;

// Weights with the same id have the same elements.
struct WeightsId {
  uint64_t low = 0;
  uint64_t high = 0;

  // The id of what follows from this one and `bytes`.
  WeightsId With(std::span<const std::byte> bytes) const;
  WeightsId With(std::initializer_list<int64_t> numbers) const;
  WeightsId With(WeightsId other) const;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the comparison with 0.
  auto operator<=>(const WeightsId&) const = default;
};

class StoredWeights;
class Weights;
using SharedWeights = std::shared_ptr<const Weights>;

// A flat list of numbers that float32 holds exactly. Safe to use from any thread.
class Weights {
 public:
  // Fills `out` with the elements from `first` on. For one thread, and for as long as its weights
  // live.
  using Reader = std::function<void(int64_t first, std::span<float> out)>;

  // Element i is element first + i of `stored`, or else is computed from that one.
  struct Origin {
    StoredWeights* stored;
    int64_t first;
    bool is_copy;
  };

  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;
  virtual ~Weights() = default;

  WeightsId id() const { return id_; }
  int64_t size() const { return size_; }
  // How many readers Open makes, its own included.
  int64_t readers() const { return readers_; }
  virtual std::optional<Origin> origin() const { return std::nullopt; }

  // Reading throws ModelError if it needs the model's file, and that has changed.
  virtual Reader Open() const = 0;
  // Shared with whoever still holds an earlier result.
  SharedFloats ReadAll() const;
  // These keep their result for as long as the weights live.
  const std::vector<float>& KeptFloats() const;
  const std::vector<int64_t>& KeptInts() const;

  // What `find` learns about `subject`, which follows from these weights. Only the first compile
  // runs it: the fact stays with the file's tensor.
  template <class Find, class Fact = std::invoke_result_t<Find>>
  std::shared_ptr<const Fact> Recall(WeightsId subject, Find find) const {
    const auto make = [&] { return std::make_shared<const Fact>(find()); };
    return std::static_pointer_cast<const Fact>(Recall(subject, typeid(Fact), make));
  }

 protected:
  Weights(WeightsId id, int64_t size, std::span<const SharedWeights> sources = {});

 private:
  struct Facts;
  std::shared_ptr<const void> Recall(
      WeightsId subject, std::type_index kind,
      const std::function<std::shared_ptr<const void>()>& make) const;

  WeightsId id_;
  int64_t size_;
  int64_t readers_ = 1;
  // Shared with the first source that has any. Null for a small plain vector.
  std::shared_ptr<Facts> facts_;
  mutable std::recursive_mutex mutex_;
  mutable std::weak_ptr<const std::vector<float>> all_;
  mutable SharedFloats kept_floats_;
  mutable std::vector<int64_t> kept_ints_;
};

Weights::Reader ReaderOf(SharedFloats values);
// Hashes `values`.
SharedWeights WeightsOf(SharedFloats values);

}  // namespace runnel

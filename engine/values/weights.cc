#include "engine/values/weights.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace runnel {
namespace {

WeightsId HashOf(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

class PlainWeights final : public Weights {
 public:
  explicit PlainWeights(SharedFloats values)
      : Weights(HashOf(std::as_bytes(std::span(*values))), std::ssize(*values)),
        values_(std::move(values)) {}

  Reader Open() const override { return ReaderOf(values_); }

 private:
  SharedFloats values_;
};

}  // namespace

WeightsId WeightsId::With(std::span<const std::byte> bytes) const { return With(HashOf(bytes)); }

WeightsId WeightsId::With(std::initializer_list<int64_t> numbers) const {
  return With(std::as_bytes(std::span(numbers)));
}

WeightsId WeightsId::With(WeightsId other) const {
  const std::array words = {low, high, other.low, other.high};
  return HashOf(std::as_bytes(std::span(words)));
}

struct Weights::Facts {
  std::mutex mutex;
  std::map<std::pair<WeightsId, std::type_index>, std::shared_ptr<const void>> known;
};

Weights::Weights(WeightsId id, int64_t size, std::span<const SharedWeights> sources)
    : id_(id), size_(size) {
  if (sources.empty() && size >= kFewestWeights) facts_ = std::make_shared<Facts>();
  for (const SharedWeights& source : sources) {
    readers_ += source->readers_;
    if (!facts_) facts_ = source->facts_;
  }
}

SharedFloats Weights::ReadAll() const {
  const std::lock_guard lock(mutex_);
  if (SharedFloats held = all_.lock()) return held;
  auto values = std::make_shared<std::vector<float>>(size_);
  Open()(0, *values);
  all_ = values;
  return values;
}

const std::vector<float>& Weights::KeptFloats() const {
  const std::lock_guard lock(mutex_);
  if (!kept_floats_) kept_floats_ = ReadAll();
  return *kept_floats_;
}

const std::vector<int64_t>& Weights::KeptInts() const {
  const std::lock_guard lock(mutex_);
  if (std::ssize(kept_ints_) != size_) {
    const SharedFloats values = ReadAll();
    kept_ints_.assign(values->begin(), values->end());
  }
  return kept_ints_;
}

std::shared_ptr<const void> Weights::Recall(
    WeightsId subject, std::type_index kind,
    const std::function<std::shared_ptr<const void>()>& make) const {
  if (!facts_) return make();
  const std::lock_guard lock(facts_->mutex);
  std::shared_ptr<const void>& fact = facts_->known[{subject, kind}];
  if (!fact) fact = make();
  return fact;
}

Weights::Reader ReaderOf(SharedFloats values) {
  return [values = std::move(values)](int64_t first, std::span<float> out) {
    std::copy_n(values->begin() + first, out.size(), out.begin());
  };
}

SharedWeights WeightsOf(SharedFloats values) {
  return std::make_shared<PlainWeights>(std::move(values));
}

}  // namespace runnel

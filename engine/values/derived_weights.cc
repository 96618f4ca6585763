#include "engine/values/derived_weights.h"

#include <algorithm>
#include <array>
#include <utility>

namespace runnel {
namespace {

// Tells the ids of each kind apart.
enum Derivation : int64_t { kViewed, kTaken, kJoined, kMapped };

// A call of a reader costs about what reading this many elements does.
constexpr int64_t kElementsPerCall = 64;
// A map's operands are read this many at a time, which stay in L1.
constexpr size_t kMappedAtOnce = 2048;

WeightsId IdOfAll(WeightsId id, const std::vector<SharedWeights>& sources) {
  for (const SharedWeights& source : sources) id = id.With(source->id());
  return id;
}

std::vector<Weights::Reader> OpenAll(const std::vector<SharedWeights>& sources) {
  std::vector<Weights::Reader> readers;
  readers.reserve(sources.size());
  for (const SharedWeights& source : sources) readers.push_back(source->Open());
  return readers;
}

class ViewedWeights final : public Weights {
 public:
  ViewedWeights(SharedWeights source, Strided positions)
      : Weights(source->id()
                    .With({kViewed, positions.first()})
                    .With(std::as_bytes(std::span(positions.axes()))),
                positions.size(), {&source, 1}),
        source_(std::move(source)),
        positions_(std::move(positions)) {}

  const SharedWeights& source() const { return source_; }
  const Strided& positions() const { return positions_; }

  std::optional<Origin> origin() const override {
    std::optional<Origin> origin = positions_.IsRun() ? source_->origin() : std::nullopt;
    if (origin) origin->first += positions_.first();
    return origin;
  }

  Reader Open() const override {
    const Strided::Axis row = positions_.axes().back();
    const int64_t calls = row.stride == 1 && size() > 0 ? size() / row.size : size();
    const int64_t covered = positions_.high() - positions_.low() + 1;
    return calls * kElementsPerCall <= covered ? ReadEachRow() : ReadFromCopy(covered);
  }

 private:
  Reader ReadEachRow() const {
    return [this, read = source_->Open()](int64_t first, std::span<float> out) {
      float* next = out.data();
      const auto copy = [&](int64_t offset, int64_t length = 1) {
        read(offset, {next, next + length});
        next += length;
      };
      if (positions_.axes().back().stride == 1) {
        positions_.ForEachRow(first, std::ssize(out), copy);
      } else {
        positions_.ForEach(first, std::ssize(out), copy);
      }
    };
  }

  Reader ReadFromCopy(int64_t covered) const {
    std::vector<float> copy(covered);
    source_->Open()(positions_.low(), copy);
    return [this, copy = std::move(copy)](int64_t first, std::span<float> out) {
      float* next = out.data();
      positions_.ForEach(first, std::ssize(out),
                         [&](int64_t offset) { *next++ = copy[offset - positions_.low()]; });
    };
  }

  SharedWeights source_;
  Strided positions_;
};

class TakenWeights final : public Weights {
 public:
  TakenWeights(SharedWeights source, int64_t size, int64_t run, std::vector<int64_t> positions)
      : Weights(source->id().With({kTaken, size, run}).With(std::as_bytes(std::span(positions))),
                source->size() / size * std::ssize(positions), {&source, 1}),
        source_(std::move(source)),
        axis_size_(size),
        run_(run),
        positions_(std::move(positions)) {}

  Reader Open() const override {
    return [this, read = source_->Open()](int64_t first, std::span<float> out) {
      const int64_t count = std::ssize(positions_);
      while (!out.empty()) {
        const int64_t taken = first / run_;
        const int64_t length = std::min(run_ - first % run_, std::ssize(out));
        read((taken / count * axis_size_ + positions_[taken % count]) * run_ + first % run_,
             out.first(length));
        first += length;
        out = out.subspan(length);
      }
    };
  }

 private:
  SharedWeights source_;
  int64_t axis_size_;
  int64_t run_;
  std::vector<int64_t> positions_;
};

class JoinedWeights final : public Weights {
 public:
  // `starts` has where each part begins in a block, and then the end.
  JoinedWeights(std::vector<SharedWeights> parts, int64_t blocks, std::vector<int64_t> starts)
      : Weights(IdOfAll(WeightsId().With({kJoined, blocks}), parts), blocks * starts.back(), parts),
        parts_(std::move(parts)),
        starts_(std::move(starts)) {}

  Reader Open() const override {
    return [this, readers = OpenAll(parts_)](int64_t first, std::span<float> out) {
      while (!out.empty()) {
        const int64_t at = first % starts_.back();
        const auto part = std::ranges::upper_bound(starts_, at) - starts_.begin() - 1;
        const int64_t run = starts_[part + 1] - starts_[part];
        const int64_t length = std::min(starts_[part + 1] - at, std::ssize(out));
        readers[part](first / starts_.back() * run + at - starts_[part], out.first(length));
        first += length;
        out = out.subspan(length);
      }
    };
  }

 private:
  std::vector<SharedWeights> parts_;
  std::vector<int64_t> starts_;
};

class MappedWeights final : public Weights {
 public:
  MappedWeights(MapOp op, std::vector<SharedWeights> operands)
      : Weights(IdOfAll(WeightsId().With({kMapped, static_cast<int64_t>(op)}), operands),
                operands[0]->size(), operands),
        op_(op),
        operands_(std::move(operands)) {}

  std::optional<Origin> origin() const override {
    std::optional<Origin> origin = operands_[0]->origin();
    if (origin) origin->is_copy = false;
    return origin;
  }

  Reader Open() const override {
    return [this, readers = OpenAll(operands_), others = std::vector<float>(2 * kMappedAtOnce)](
               int64_t first, std::span<float> out) mutable {
      for (size_t done = 0; done < out.size(); done += kMappedAtOnce) {
        const std::span<float> a = out.subspan(done, std::min(kMappedAtOnce, out.size() - done));
        const std::array operands = {a, std::span(others).first(a.size()),
                                     std::span(others).last(a.size())};
        for (size_t i = 0; i < readers.size(); ++i) readers[i](first + done, operands[i]);
        Compute(a, operands[1].data(), operands[2].data());
      }
    };
  }

 private:
  // The two steps of dequantising have loops of their own, since they meet the most weights.
  void Compute(std::span<float> a, const float* b, const float* c) const {
    if (op_ == MapOp::kSub) {
      for (size_t i = 0; i < a.size(); ++i) a[i] -= b[i];
    } else if (op_ == MapOp::kMul) {
      for (size_t i = 0; i < a.size(); ++i) a[i] *= b[i];
    } else {
      for (size_t i = 0; i < a.size(); ++i) a[i] = Evaluate(op_, a[i], b[i], c[i]);
    }
  }

  MapOp op_;
  std::vector<SharedWeights> operands_;
};

}  // namespace

SharedWeights ViewOf(const SharedWeights& source, const Strided& positions) {
  if (positions.IsRun() && positions.size() == source->size()) return source;
  if (const auto* view = dynamic_cast<const ViewedWeights*>(source.get())) {
    if (const auto direct = view->positions().At(positions)) return ViewOf(view->source(), *direct);
  }
  return std::make_shared<ViewedWeights>(source, positions);
}

std::optional<SharedWeights> Untransposed(const SharedWeights& weights, int64_t rows) {
  const auto* view = dynamic_cast<const ViewedWeights*>(weights.get());
  if (view == nullptr) return std::nullopt;
  const int64_t first = view->positions().first();
  if (view->positions() != Strided(first, {rows, view->size() / rows}, {1, rows})) {
    return std::nullopt;
  }
  return ViewOf(view->source(), Strided::Run(first, view->size()));
}

SharedWeights TakeFrom(SharedWeights source, int64_t size, int64_t run,
                       std::vector<int64_t> positions) {
  return std::make_shared<TakenWeights>(std::move(source), size, run, std::move(positions));
}

SharedWeights JoinOf(std::vector<SharedWeights> parts, int64_t blocks) {
  std::vector<int64_t> starts = {0};
  for (const SharedWeights& part : parts) starts.push_back(starts.back() + part->size() / blocks);
  return std::make_shared<JoinedWeights>(std::move(parts), blocks, std::move(starts));
}

SharedWeights MapOf(MapOp op, std::vector<SharedWeights> operands) {
  return std::make_shared<MappedWeights>(op, std::move(operands));
}

}  // namespace runnel

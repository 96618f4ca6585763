#include "engine/values/index_list.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace runnel {
namespace {

// A join that is smaller, or whose runs are shorter on average, is quicker to use written out.
constexpr int64_t kSmallestKeptJoin = 1024;
constexpr int64_t kShortestKeptRun = 16;
// Of joins within joins, as a loop that appends makes. Padding three axes of a join takes seven.
constexpr int kDeepestJoin = 8;

// Finding one index in joins this deep costs about what writing so many out does.
int64_t LookupCost(int depth) { return 8 + 32 * depth; }

std::vector<int32_t> Interleaved(const std::vector<IndexList>& parts,
                                 const std::vector<int64_t>& starts, int64_t blocks) {
  std::vector<int32_t> joined(blocks * starts.back());
  for (size_t part = 0; part < parts.size(); ++part) {
    const std::vector<int32_t> list = parts[part].ToVector();
    const int32_t* next = list.data();
    const int64_t run = starts[part + 1] - starts[part];
    for (int64_t at = starts[part]; at < std::ssize(joined); at += starts.back()) {
      for (int64_t i = 0; i < run; ++i) joined[at + i] = *next++;
    }
  }
  return joined;
}

std::vector<int32_t> SortingOrderOf(const std::vector<int32_t>& list, int64_t low, int64_t high) {
  std::vector<int32_t> order(list.size());
  if (high - low > 64 * std::ssize(list)) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int32_t i) { return list[i]; });
    return order;
  }
  std::vector<int32_t> next(high - low + 2);
  for (const int32_t index : list) ++next[index - low + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (int32_t i = 0; i < std::ssize(list); ++i) order[next[list[i] - low]++] = i;
  return order;
}

}  // namespace

IndexList::IndexList(int32_t first, int64_t step, int64_t count)
    : size_(count), low_(first), high_(first), first_(first), step_(step) {
  (step < 0 ? low_ : high_) += static_cast<int32_t>(step * (count - 1));
}

IndexList::IndexList(const Strided& strided)
    : size_(strided.size()),
      low_(static_cast<int32_t>(strided.low())),
      high_(static_cast<int32_t>(strided.high())),
      first_(static_cast<int32_t>(strided.first())),
      step_(strided.axes().back().stride) {
  if (strided.axes().size() > 1) form_ = std::make_shared<Form>(Form{.strided = strided});
}

IndexList::IndexList(std::vector<int32_t> list) : size_(std::ssize(list)) {
  if (const std::optional<Strided> strided = Strided::Of(list)) {
    *this = IndexList(*strided);
    return;
  }
  // In locals and without branches, since loading a model spends much of its time here.
  int32_t low = list[0];
  int32_t high = low;
  for (const int32_t index : list) {
    low = std::min(low, index);
    high = std::max(high, index);
  }
  low_ = low;
  high_ = high;
  form_ = std::make_shared<Form>(Form{.list = std::move(list)});
}

IndexList IndexList::Join(std::vector<IndexList> parts, int64_t blocks) {
  IndexList joined;
  joined.low_ = std::ranges::min(parts, {}, &IndexList::low).low();
  joined.high_ = std::ranges::max(parts, {}, &IndexList::high).high();
  std::vector<int64_t> starts = {0};
  for (const IndexList& part : parts) starts.push_back(starts.back() + part.size() / blocks);
  joined.size_ = blocks * starts.back();
  // A range or a repeat must be known for one, however it came about.
  const bool may_be_plain =
      joined.low_ == joined.high_ ||
      (int64_t{joined.high_} - joined.low_ + 1 == joined.size_ && parts[0][0] == joined.low_ &&
       parts[0][std::min<int64_t>(1, starts[1] - 1)] <= joined.low_ + 1);
  if (may_be_plain || joined.size_ < kSmallestKeptJoin ||
      starts.back() < kShortestKeptRun * std::ssize(parts)) {
    return Interleaved(parts, starts, blocks);
  }
  for (IndexList& part : parts) {
    if (part.depth() >= kDeepestJoin) part = part.ToVector();
  }
  const int depth = std::ranges::max(parts, {}, &IndexList::depth).depth() + 1;
  joined.form_ = std::make_shared<Form>(
      Form{.parts = std::move(parts), .starts = std::move(starts), .depth = depth});
  return joined;
}

std::optional<Strided> IndexList::strided() const {
  return form_ ? form_->strided : Strided(first_, {Strided::Axis{size_, step_}});
}

std::span<const IndexList> IndexList::parts() const {
  return form_ ? form_->parts : std::span<const IndexList>();
}

int32_t IndexList::Find(int64_t i) const {
  if (++form_->lookups * LookupCost(depth()) > size_) {
    form_->list = ToVector();
    return form_->list[i];
  }
  if (form_->strided) return static_cast<int32_t>((*form_->strided)[i]);
  int32_t index = 0;
  Read(i, {&index, 1});
  return index;
}

void IndexList::Read(int64_t first, std::span<int32_t> out) const {
  int32_t* next = out.data();
  if (!form_) {
    const int64_t step = step_;
    int64_t index = first_ + step * first;
    for (size_t i = 0; i < out.size(); ++i, index += step) next[i] = static_cast<int32_t>(index);
  } else if (!form_->list.empty()) {
    std::copy_n(form_->list.begin() + first, out.size(), next);
  } else if (form_->strided) {
    form_->strided->ForEach(first, std::ssize(out),
                            [&](int64_t index) { *next++ = static_cast<int32_t>(index); });
  } else {
    const std::vector<int64_t>& starts = form_->starts;
    int64_t block = first / starts.back();
    int64_t at = first % starts.back();
    size_t part = std::ranges::upper_bound(starts, at) - starts.begin() - 1;
    while (!out.empty()) {
      const int64_t length = std::min(starts[part + 1] - at, std::ssize(out));
      const int64_t run = starts[part + 1] - starts[part];
      form_->parts[part].Read(block * run + at - starts[part], out.first(length));
      out = out.subspan(length);
      if (++part == form_->parts.size()) {
        part = 0;
        ++block;
      }
      at = starts[part];
    }
  }
}

std::vector<int32_t> IndexList::ToVector() const {
  std::vector<int32_t> list(size_);
  Read(0, list);
  return list;
}

IndexList IndexList::At(const IndexList& positions) const {
  if (positions.empty()) return {};
  if (positions.IsRange() && positions.size() == size_) return *this;
  if (IsRepeat() || positions.IsRepeat()) return Repeat((*this)[positions[0]], positions.size());
  if (IsRange()) return positions.Plus(first_);
  const std::optional<Strided> own = strided();
  const std::optional<Strided> wanted = positions.strided();
  if (own && wanted) {
    if (const std::optional<Strided> both = own->At(*wanted)) return IndexList(*both);
  }
  std::vector<int32_t> list = positions.ToVector();
  const int64_t covered = int64_t{positions.high()} - positions.low() + 1;
  if (!form_ || !form_->list.empty() || positions.size() * LookupCost(depth()) < covered) {
    for (int32_t& index : list) index = (*this)[index];
    return list;
  }
  std::vector<int32_t> source(covered);
  Read(positions.low(), source);
  for (int32_t& index : list) index = source[index - positions.low()];
  return list;
}

IndexList IndexList::Plus(int32_t amount) const {
  if (amount == 0) return *this;
  if (const std::optional<Strided> own = strided()) {
    return IndexList(Strided(own->first() + amount, own->axes()));
  }
  std::vector<int32_t> list = ToVector();
  for (int32_t& index : list) index += amount;
  return list;
}

IndexList IndexList::Spread(int64_t count, int64_t step) const {
  if (const std::optional<Strided> own = strided()) {
    std::vector<Strided::Axis> axes = own->axes();
    axes.push_back({count, step});
    return IndexList(Strided(own->first(), axes));
  }
  std::vector<int32_t> list(size_ * count);
  int32_t* next = list.data();
  for (const int32_t index : ToVector()) {
    for (int64_t i = 0; i < count; ++i) *next++ = static_cast<int32_t>(index + i * step);
  }
  return list;
}

IndexList IndexList::SortingOrder() const {
  if (IsRange() || IsRepeat()) return Range(0, size_);
  if (const std::optional<Strided> own = strided()) {
    if (const std::optional<Strided> order = own->SortingOrder()) return IndexList(*order);
  }
  return SortingOrderOf(ToVector(), low_, high_);
}

bool IndexList::operator==(const IndexList& other) const {
  if (size_ != other.size_ || low_ != other.low_ || high_ != other.high_) return false;
  if (!form_ && !other.form_) return size_ <= 1 || step_ == other.step_;
  if (form_ == other.form_) return true;
  // Only a join may equal a list that is held in another way.
  if (parts().empty() && other.parts().empty() && (strided() || other.strided())) {
    return strided() == other.strided();
  }
  return ToVector() == other.ToVector();
}

}  // namespace runnel

#include "pipeline/keys/memory_store.h"

#include <absl/container/flat_hash_set.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

namespace runnel {
namespace {

using SteadyTime = std::chrono::steady_clock::time_point;

// Many tables, so that growing or sweeping one is quick, and a page can be some of them whole.
constexpr int kShardBits = 10;
constexpr size_t kNamesInPage = 5000;
constexpr int kSweepsInSwap = 8;
// The hook hears of the size in steps of this.
constexpr int64_t kResizeStep = 64 << 10;
// A name's slot is fetched this many names ahead, and its record half as many, so that their cache
// misses overlap.
constexpr size_t kLookAhead = 16;
constexpr size_t kCacheLine = 64;
constexpr size_t kMostFetchedAhead = 1024;

struct HashedName {
  explicit HashedName(std::string_view name)
      : text(name), hash(XXH3_64bits(name.data(), name.size())) {}

  std::string_view text;
  uint64_t hash;
};

// Finds a slot without visiting its block.
struct OnlyHash {
  uint64_t hash;
};

// One block: this head, the name, and the record.
struct StoredRecord {
  struct Free {
    void operator()(StoredRecord* stored) const { ::operator delete(stored); }
  };

  char* tail() { return reinterpret_cast<char*>(this + 1); }
  std::string_view name() { return {tail(), name_bytes}; }
  std::string_view record() { return {tail() + name_bytes, record_bytes}; }

  SteadyTime expires;
  uint32_t name_bytes = 0;
  uint32_t record_bytes = 0;
};

// With the hash beside it, neither growing nor a probe of another name visits the block.
struct RecordSlot {
  uint64_t hash = 0;
  std::unique_ptr<StoredRecord, StoredRecord::Free> stored;
};

struct RecordSlotHash {
  using is_transparent = void;
  size_t operator()(const auto& slot_or_name) const { return slot_or_name.hash; }
};

struct RecordSlotEquals {
  using is_transparent = void;
  bool operator()(const RecordSlot& a, const RecordSlot& b) const { return a.stored == b.stored; }
  bool operator()(const RecordSlot& slot, OnlyHash name) const { return slot.hash == name.hash; }
  bool operator()(const RecordSlot& slot, const HashedName& name) const {
    return slot.hash == name.hash && slot.stored->name() == name.text;
  }
};

// With malloc's share, and the table's at its emptiest.
int64_t CostOf(std::string_view name, std::string_view record) {
  return static_cast<int64_t>(sizeof(StoredRecord) + name.size() + record.size()) + 56;
}

RecordSlot NewSlot(const HashedName& name, size_t record_bytes) {
  void* block = ::operator new(sizeof(StoredRecord) + name.text.size() + record_bytes);
  RecordSlot slot{.hash = name.hash};
  slot.stored.reset(new (block) StoredRecord{.name_bytes = static_cast<uint32_t>(name.text.size()),
                                             .record_bytes = static_cast<uint32_t>(record_bytes)});
  name.text.copy(slot.stored->tail(), name.text.size());
  return slot;
}

class MemoryStore final : public RecordStore {
 public:
  explicit MemoryStore(ResizeHook resize) : resize_(std::move(resize)) {}

  absl::StatusOr<std::string> Read(const TextList& names, TextList& records) override {
    records.Clear();
    std::vector<HashedName> hashed;
    hashed.reserve(names.size());
    for (size_t i = 0; i < names.size(); ++i) hashed.emplace_back(names[i]);
    const SteadyTime now = SteadyTime::clock::now();
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < hashed.size(); ++i) {
      if (i + kLookAhead < hashed.size()) {
        const HashedName& later = hashed[i + kLookAhead];
        ShardOf(later).slots.prefetch(later);
      }
      if (i > 0 && i + kLookAhead / 2 < hashed.size()) {
        // It is most likely as long as the last.
        FetchRecord(hashed[i + kLookAhead / 2], records[i - 1].size());
      }
      StoredRecord* const stored = Find(hashed[i]);
      records.Add(stored != nullptr && now < stored->expires ? stored->record() : "");
    }
    return id_;
  }

  absl::Status Swap(std::span<RecordSwap> swaps, std::chrono::milliseconds expiry) override {
    const SteadyTime now = SteadyTime::clock::now();
    const bool expires = expiry.count() > 0;
    int sweeps_left = expires ? kSweepsInSwap : 0;
    const std::lock_guard lock(mutex_);
    for (RecordSwap& swap : swaps) {
      const HashedName name(swap.name);
      if (Shard& shard = ShardOf(name); sweeps_left > 0 && shard.next_sweep <= now) {
        --sweeps_left;
        Sweep(shard, now);
        shard.next_sweep = now + expiry / 8;
      }
      swap.outcome = SwapOne(name, swap, now, expires ? now + expiry : SteadyTime::max());
    }
    Resize(bytes_);
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Delete(const TextList& names) override {
    const SteadyTime now = SteadyTime::clock::now();
    int64_t deleted = 0;
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < names.size(); ++i) {
      const HashedName name(names[i]);
      StoredRecord* const stored = Find(name);
      if (stored == nullptr) continue;
      if (now < stored->expires) ++deleted;
      bytes_ -= CostOf(name.text, stored->record());
      ShardOf(name).slots.erase(name);
    }
    Resize(bytes_);
    return deleted;
  }

  absl::StatusOr<NamePage> List(std::string_view prefix, const std::string& token) override {
    const absl::StatusOr<uint64_t> first = ReadPageToken(token);
    if (!first.ok()) return first.status();
    const SteadyTime now = SteadyTime::clock::now();
    NamePage page;
    size_t seen = 0;
    const std::lock_guard lock(mutex_);
    for (uint64_t shard = *first; shard < shards_.size(); ++shard) {
      if (seen >= kNamesInPage) {
        page.next_token = std::to_string(shard);
        break;
      }
      seen += shards_[shard].slots.size();
      for (const auto& [hash, stored] : shards_[shard].slots) {
        if (now >= stored->expires || !stored->name().starts_with(prefix)) continue;
        page.names.emplace_back(stored->name());
      }
    }
    return page;
  }

 private:
  struct Shard {
    absl::flat_hash_set<RecordSlot, RecordSlotHash, RecordSlotEquals> slots;
    SteadyTime next_sweep;
  };

  Shard& ShardOf(const HashedName& name) { return shards_[name.hash >> (64 - kShardBits)]; }

  StoredRecord* Find(const HashedName& name) {
    const auto& slots = ShardOf(name).slots;
    const auto slot = slots.find(name);
    return slot == slots.end() ? nullptr : slot->stored.get();
  }

  void FetchRecord(const HashedName& name, size_t record_bytes) {
    const auto& slots = ShardOf(name).slots;
    const auto slot = slots.find(OnlyHash{name.hash});
    if (slot == slots.end()) return;
    const size_t bytes = sizeof(StoredRecord) + name.text.size() + record_bytes + kCacheLine;
    const auto start = reinterpret_cast<uintptr_t>(slot->stored.get());
    for (size_t at = 0; at < std::min(bytes, kMostFetchedAhead); at += kCacheLine) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the block, as no pointer may.
      __builtin_prefetch(reinterpret_cast<const void*>(start + at));
    }
  }

  absl::Status SwapOne(const HashedName& name, const RecordSwap& swap, SteadyTime now,
                       SteadyTime expires) {
    StoredRecord* stored = Find(name);
    const bool lives = stored != nullptr && now < stored->expires;
    if (swap.replaces.find(lives ? StampOf(stored->record()) : kNoStamp) == std::string::npos) {
      return Overtaken();
    }
    if (stored == nullptr || stored->record_bytes != swap.record.size()) {
      const int64_t bytes = bytes_ + CostOf(name.text, swap.record) -
                            (stored != nullptr ? CostOf(name.text, stored->record()) : 0);
      if (!Resize(bytes)) {
        return absl::ResourceExhaustedError(
            "the server has no memory for more keys; delete some, let them expire, raise "
            "limits.memory, or keep them in Redis");
      }
      RecordSlot slot = NewSlot(name, swap.record.size());
      if (stored != nullptr) ShardOf(name).slots.erase(name);
      stored = slot.stored.get();
      ShardOf(name).slots.insert(std::move(slot));
      bytes_ = bytes;
    }
    stored->expires = expires;
    swap.record.copy(stored->tail() + stored->name_bytes, swap.record.size());
    return absl::OkStatus();
  }

  void Sweep(Shard& shard, SteadyTime now) {
    absl::erase_if(shard.slots, [&](const RecordSlot& slot) {
      if (now < slot.stored->expires) return false;
      bytes_ -= CostOf(slot.stored->name(), slot.stored->record());
      return true;
    });
  }

  bool Resize(int64_t bytes) {
    const int64_t wanted = (bytes + kResizeStep - 1) / kResizeStep * kResizeStep;
    if (wanted == granted_ || !resize_) return true;
    if (!resize_(wanted)) return false;
    granted_ = wanted;
    return true;
  }

  const std::string id_ = RandomId();
  const ResizeHook resize_;
  std::mutex mutex_;
  std::array<Shard, size_t{1} << kShardBits> shards_;
  int64_t bytes_ = 0;
  int64_t granted_ = 0;
};

}  // namespace

std::unique_ptr<RecordStore> NewMemoryStore(ResizeHook resize) {
  return std::make_unique<MemoryStore>(std::move(resize));
}

}  // namespace runnel

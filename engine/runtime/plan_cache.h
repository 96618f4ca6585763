// A bounded set of plans that are costly to make.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <iterator>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace runnel {

// Drops the least recently used. Safe to use from any thread; making one entry blocks only those
// who want the same one.
template <class Entry>
class PlanCache {
 public:
  using Handle = std::shared_ptr<const Entry>;

  explicit PlanCache(int64_t capacity) : capacity_(std::max<int64_t>(capacity, 1)) {}

  // Null if no entry passes `fits`.
  template <class Fits>
  Handle Find(Fits fits) {
    const std::lock_guard lock(mutex_);
    return FindLocked(fits);
  }

  // Calls with one `key` take turns, so that a crowd makes an entry once. `make` may throw.
  template <class Fits, class Make>
  Handle FindOrMake(const std::string& key, Fits fits, Make make) {
    std::unique_lock lock(mutex_);
    while (true) {
      if (Handle found = FindLocked(fits)) return found;
      if (in_progress_.insert(key).second) break;
      finished_.wait(lock);
    }
    const Turn turn{*this, key};
    lock.unlock();
    Handle made = make();
    Insert(made);
    return made;
  }

  void Insert(const Handle& entry) {
    Handle dropped;  // Freed after the lock is released.
    const std::lock_guard lock(mutex_);
    if (std::ssize(entries_) == capacity_) {
      dropped = std::move(entries_.back());
      entries_.pop_back();
    }
    entries_.insert(entries_.begin(), entry);
  }

  // Drops the least recently used entry that passes `may_go` and that no one else holds, if any.
  template <class MayGo>
  bool DropIdle(MayGo may_go) {
    Handle dropped;  // Freed after the lock is released.
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Handle& entry) {
      return entry.use_count() == 1 && may_go(*entry);
    });
    if (found == entries_.rend()) return false;
    dropped = std::move(*found);
    entries_.erase(std::prev(found.base()));
    return true;
  }

 private:
  struct Turn {
    PlanCache& cache;
    const std::string& key;

    ~Turn() {
      const std::lock_guard lock(cache.mutex_);
      cache.in_progress_.erase(key);
      cache.finished_.notify_all();
    }
  };

  template <class Fits>
  Handle FindLocked(Fits fits) {
    const auto found =
        std::ranges::find_if(entries_, [&](const Handle& entry) { return fits(*entry); });
    if (found == entries_.end()) return nullptr;
    std::rotate(entries_.begin(), found, found + 1);
    return entries_.front();
  }

  const int64_t capacity_;
  std::mutex mutex_;
  std::condition_variable finished_;
  // The most recently used first.
  std::vector<Handle> entries_;
  std::set<std::string> in_progress_;
};

}  // namespace runnel

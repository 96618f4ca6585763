// Bounds work whose need of memory no one can tell beforehand: loading, compiling and parsing.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "engine/supervisor.h"
#include "server/memory/budget.h"

namespace runnel {

// While it lives, charges its thread for all that it gets from operator new, which this library
// replaces. When there is no room for a large block, operator new throws Stopped. Small blocks are
// always given, since few libraries survive their failure; the engine stops by itself for those.
class MemoryMeter : public Supervisor {
 public:
  // `cancelled`, if not null, stops the work as well. Meters do not nest.
  MemoryMeter(std::shared_ptr<MemoryBudget> budget, MemoryUse use,
              std::function<bool()> cancelled = nullptr);
  ~MemoryMeter() override;

  bool ShouldStop() override { return !Allow(0); }
  // What the work would have held with the last block that was refused. Zero if none was.
  int64_t wanted() const { return wanted_; }
  // Moves the charge for what the thread has allocated and not freed.
  MemoryCharge Keep(MemoryUse use);

  // For operator new and delete.
  bool Allow(int64_t bytes);
  void Count(int64_t bytes) { allocated_ += bytes; }

 protected:
  // How full the server may be for work that holds `bytes`.
  virtual MemoryLevel LevelFor(int64_t bytes) const { return budget_->LevelFor(bytes); }
  const MemoryBudget& budget() const { return *budget_; }

 private:
  const std::shared_ptr<MemoryBudget> budget_;
  const std::function<bool()> cancelled_;
  MemoryCharge charge_;
  int64_t allocated_ = 0;
  int64_t wanted_ = 0;
};

// A sanitizer keeps operator new for itself, and a meter then counts nothing.
#ifdef RUNNEL_SANITIZED
inline constexpr bool kAllocationsAreMetered = false;
#else
inline constexpr bool kAllocationsAreMetered = true;
#endif

}  // namespace runnel

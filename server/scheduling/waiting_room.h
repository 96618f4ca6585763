// The streams whose request cannot go on until a plan is compiled, or until there is memory.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "server/memory/budget.h"
#include "server/scheduling/stream.h"

namespace runnel {

// A stream leaves with its Wait met, with the Wait's `refusal` set, or `discarding`. Memory goes to
// streams in the order in which they came. Guarded by the scheduler's lock.
class WaitingRoom {
 public:
  // How long a stream that is being handed back still waits, before it goes with its checkpoint.
  static constexpr std::chrono::milliseconds kGrace{250};
  // Requests are refused when no one who waits has got memory for this long.
  static constexpr std::chrono::seconds kPatience{5};

  explicit WaitingRoom(std::shared_ptr<MemoryBudget> budget) : budget_(std::move(budget)) {}

  bool empty() const { return for_plan_.empty() && for_memory_.empty(); }
  // Returns false, and takes nothing, if the stream's plan has come meanwhile.
  bool Add(Stream& stream, Clock::time_point now);
  // Both add those who leave to `leaving`. The first is quick, and looks only for memory.
  void GrantMemory(Clock::time_point now, std::vector<Stream*>& leaving);
  void Review(Clock::time_point now, std::vector<Stream*>& leaving);

 private:
  const std::shared_ptr<MemoryBudget> budget_;
  std::deque<Stream*> for_plan_;
  std::deque<Stream*> for_memory_;
  Clock::time_point last_progress_;
};

}  // namespace runnel

// What a worker waits on between batches.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

namespace runnel {

// Handles each event on the thread that asks for it. Safe to use from any thread.
class EventSource {
 public:
  enum class Polled : uint8_t { kEvent, kNothing, kStopped };

  // Waits for one event, and calls `woken` as soon after the wait as it can. Returns false once the
  // source has stopped.
  virtual bool Await(absl::FunctionRef<void()> woken) = 0;
  // With `thorough`, it takes more trouble to be sure that no socket holds a message.
  virtual Polled Poll(bool thorough) = 0;
  // Ends a wait, or else the next one.
  virtual void Interrupt() = 0;
  virtual void Stop() = 0;

 protected:
  ~EventSource() = default;
};

}  // namespace runnel

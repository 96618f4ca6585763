#include "server/scheduling/waiting_room.h"

#include "server/scheduling/working_memory.h"

namespace runnel {
namespace {

bool GivesUp(Stream& stream, Clock::time_point now) {
  if (now >= stream.leave_by) stream.discarding = true;
  const std::atomic<bool>* abandoned = stream.request->abandoned;
  if (abandoned != nullptr && *abandoned) {
    stream.wait->refusal = absl::CancelledError("the call has ended");
  }
  return stream.discarding || !stream.wait->refusal.ok();
}

}  // namespace

bool WaitingRoom::Add(Stream& stream, Clock::time_point now) {
  if (stream.wait->compilation != nullptr) {
    if (stream.wait->compilation->done) return false;
    for_plan_.push_back(&stream);
    return true;
  }
  if (for_memory_.empty()) last_progress_ = now;
  for_memory_.push_back(&stream);
  return true;
}

void WaitingRoom::GrantMemory(Clock::time_point now, std::vector<Stream*>& leaving) {
  for (; !for_memory_.empty(); for_memory_.pop_front()) {
    Stream& stream = *for_memory_.front();
    if (!PromiseWorkingMemory(stream, stream.wait->bytes, *budget_)) return;
    last_progress_ = now;
    leaving.push_back(&stream);
  }
}

void WaitingRoom::Review(Clock::time_point now, std::vector<Stream*>& leaving) {
  const auto release = [&](std::deque<Stream*>& streams, auto leaves) {
    std::erase_if(streams, [&](Stream* stream) {
      if (!GivesUp(*stream, now) && !leaves(*stream)) return false;
      leaving.push_back(stream);
      return true;
    });
  };
  release(for_plan_, [](const Stream& stream) { return stream.wait->compilation->done.load(); });
  GrantMemory(now, leaving);
  const bool stuck = now - last_progress_ >= kPatience;
  release(for_memory_, [&](Stream& stream) {
    // The first may be too large for a room that the others fit.
    if (!stuck || PromiseWorkingMemory(stream, stream.wait->bytes, *budget_)) return stuck;
    stream.wait->refusal = NoMemoryToRun(*budget_, stream.wait->bytes);
    return true;
  });
}

}  // namespace runnel

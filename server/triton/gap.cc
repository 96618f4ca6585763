#include "server/triton/gap.h"

#include <functional>
#include <string>
#include <utility>

#include "inference/inference.pb.h"

namespace runnel::triton {
namespace {

size_t IdOf(const Inference& request) { return std::hash<std::string>()(request.message().id()); }

}  // namespace

void Gap::Add(const Inference& failed) {
  const Arrival& arrival = failed.arrival();
  if (arrival.call == kUnary) return;
  if (arrival.call != call_) {
    *this = {};
    call_ = arrival.call;
    first_number_ = arrival.number;
    first_id_ = IdOf(failed);
  } else if (arrival.responses_sent <= last_number_ && !std::exchange(sent_ahead_, true)) {
    second_id_ = IdOf(failed);
  }
  last_number_ = arrival.number;
}

bool Gap::Blocks(const Inference& request) const {
  const Arrival& arrival = request.arrival();
  if (call_ == kUnary || arrival.call != call_) return false;
  // A client that sends ahead may have more on the way, whenever it comes. Only ids can tell.
  if (sent_ahead_ && first_id_ != second_id_ && !request.only_ends()) {
    const size_t id = IdOf(request);
    return arrival.responses_sent <= first_number_ || (id != first_id_ && id != second_id_);
  }
  return arrival.responses_sent <= last_number_;
}

}  // namespace runnel::triton

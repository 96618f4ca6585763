// Keeps a sequence from going on past a failed request that its client does not know of.
//
// Triton's requests have no numbers, so the evidence is when a request came, and its id.
#pragma once

#include <cstddef>
#include <cstdint>

#include "server/triton/inference.h"

namespace runnel::triton {

// The requests of one streaming call that have failed since their sequence last ran one.
class Gap {
 public:
  void Add(const Inference& failed);
  // Whether the request may have been sent in the belief that those had run.
  bool Blocks(const Inference& request) const;

 private:
  CallId call_ = kUnary;
  uint64_t first_number_ = 0;
  uint64_t last_number_ = 0;
  // Whether one came before the error of the one in front of it had left.
  bool sent_ahead_ = false;
  // The client goes on by sending the first again, or skips it by sending the second again.
  // These are hashes, since an id may be as long as a message.
  size_t first_id_ = 0;
  size_t second_id_ = 0;
};

}  // namespace runnel::triton

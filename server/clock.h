// The clock of all the server's waits and deadlines.
#pragma once

#include <chrono>

namespace runnel {

using Clock = std::chrono::steady_clock;

}  // namespace runnel

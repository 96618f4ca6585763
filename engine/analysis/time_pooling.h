// Pooling that shortens time waits for later steps, and so looks ahead. The proof of cutting cannot
// see that, since it cuts only between whole strides.
#pragma once

#include <optional>
#include <string>

#include "engine/analysis/specialiser.h"
#include "engine/analysis/timeline.h"

namespace runnel {

// The first pooling node with a stride whose window holds several steps, if any.
std::optional<std::string> NodeThatPoolsTime(const Specialiser& model, const Specialisation& choice,
                                             const Timeline& timeline);

}  // namespace runnel

// How the compiler's stages give up. The engine's edge turns these into a Status.
#pragma once

#include <absl/strings/str_cat.h>

#include <stdexcept>
#include <string>
#include <vector>

namespace runnel {

// The model, or these shapes for it, cannot be computed rightly.
class ModelError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The model may be right, but is past a stated limit.
class LimitError : public ModelError {
 public:
  using ModelError::ModelError;
};

// A shape or a branch hangs on these inputs. Lowering succeeds only once their values are given.
struct ValuesNeeded {
  std::vector<std::string> inputs;
};

template <class... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw ModelError(absl::StrCat(parts...));
}

}  // namespace runnel

// Leaves the interpreter to compute, and comes back with a result or an exception.
#pragma once

#include <absl/status/statusor.h>
#include <nanobind/nanobind.h>

#include <string_view>
#include <utility>

namespace runnel::python {

namespace nb = nanobind;

// Other Python threads run while one lives, so it must touch no Python object.
//
// Every lock of the module and the engine is taken within one. A fork waits until none lives, so
// the child finds each lock free and each stream between two chunks.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* thread_;
};

// Call once, as the module is imported.
void WatchForks();

// Bytes that are not UTF-8, as a model's names may be, become U+FFFD.
nb::str Text(std::string_view text);

// Takes over what a function of Python's C API returned, and throws if that failed.
nb::object Checked(PyObject* object);

// The exception that a remote stream has for that status.
nb::object ErrorFor(const absl::Status& status);
[[noreturn]] void Raise(nb::handle error);

// Calls `work` without the GIL. Returns the value of its absl::StatusOr, or raises its status.
template <class Work>
auto Compute(Work work) {
  auto outcome = [&] {
    const WithoutGil released;
    return work();
  }();
  if constexpr (std::is_same_v<decltype(outcome), absl::Status>) {
    if (!outcome.ok()) Raise(ErrorFor(outcome));
  } else {
    if (!outcome.ok()) Raise(ErrorFor(outcome.status()));
    return *std::move(outcome);
  }
}

}  // namespace runnel::python

#include "python/interpreter.h"

#include <pthread.h>
#include <unistd.h>

#include <memory>
#include <shared_mutex>

namespace runnel::python {
namespace {

// A thread that forks holds the GIL, so no new work can keep it waiting.
std::shared_mutex computing;

}  // namespace

WithoutGil::WithoutGil() : thread_(PyEval_SaveThread()) { computing.lock_shared(); }

WithoutGil::~WithoutGil() {
  computing.unlock_shared();
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // At exit, Python before 3.14 unwinds its daemon threads from here, which would abort.
    while (true) pause();
  }
}

void WatchForks() {
  // The child's thread has another id, and so cannot unlock what its parent locked.
  pthread_atfork([] { computing.lock(); }, [] { computing.unlock(); },
                 [] { std::construct_at(&computing); });
}

nb::str Text(std::string_view text) {
  return nb::steal<nb::str>(
      Checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")).release());
}

nb::object Checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

nb::object ErrorFor(const absl::Status& status) {
  const nb::module_ errors = nb::module_::import_("runnel.errors");
  const nb::str message = Text({status.message().data(), status.message().size()});
  if (absl::IsCancelled(status)) return errors.attr("ClosedError")(message);
  return errors.attr("error_for")(status.raw_code(), message);
}

void Raise(nb::handle error) {
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

}  // namespace runnel::python

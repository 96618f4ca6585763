#include "python/results.h"

#include <algorithm>

#include "python/arrays.h"

namespace runnel::python {
namespace {

TensorView WindowOf(const TensorView& all, size_t window) {
  const size_t bytes = all.bytes.size() / all.shape[0];
  return {all.type, all.shape.subspan(1), all.bytes.subspan(window * bytes, bytes)};
}

}  // namespace

ResultMaker::ResultMaker(const ModelDescription& model)
    : read_events_(nb::module_::import_("runnel._core.codec").attr("read_events")),
      type_(nb::module_::import_("runnel.values").attr("Result")),
      position_slot_(type_.attr("position")),
      outputs_slot_(type_.attr("outputs")),
      update_slot_(type_.attr("update")),
      set_slot_(reinterpret_cast<descrsetfunc>(
          PyType_GetSlot(Py_TYPE(position_slot_.ptr()), Py_tp_descr_set))) {
  for (const TensorInfo& output : model.outputs) {
    outputs_.push_back({Text(output.name), output.content == Content::kEvents});
  }
  if (model.is_pipeline()) return;
  for (const TensorInfo& input : model.inputs) hop_ = std::max(hop_, input.hop);
}

nb::list ResultMaker::Make(const StreamChunk& chunk, std::optional<OnUpdate> update) const {
  const nb::object results = Checked(PyList_New(chunk.count));
  for (int64_t window = 0; window < chunk.count; ++window) {
    const nb::dict outputs;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const TensorView tensor = hop_ == 0 ? chunk.outputs[i] : WindowOf(chunk.outputs[i], window);
      const nb::object value = outputs_[i].events ? Events(tensor) : ArrayOf(tensor);
      if (PyDict_SetItem(outputs.ptr(), outputs_[i].name.ptr(), value.ptr()) < 0) {
        throw nb::python_error();
      }
    }
    nb::object told = nb::none();
    if (update && window == 0) told = Text(kOnUpdateNames[static_cast<size_t>(*update)]);
    PyList_SetItem(results.ptr(), window,
                   NewResult(chunk.position + window * hop_, outputs, told).release().ptr());
  }
  return nb::borrow<nb::list>(results);
}

// A frozen dataclass's own constructor takes longer than a small model does.
nb::object ResultMaker::NewResult(uint64_t position, nb::handle outputs, nb::handle update) const {
  nb::object result = Checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(type_.ptr()), 0));
  set_slot_(position_slot_.ptr(), result.ptr(), nb::int_(position).ptr());
  set_slot_(outputs_slot_.ptr(), result.ptr(), outputs.ptr());
  set_slot_(update_slot_.ptr(), result.ptr(), update.ptr());
  return result;
}

nb::object ResultMaker::Events(const TensorView& text) const {
  if (text.bytes.empty()) return nb::list();
  return read_events_(nb::bytes(text.bytes.data(), text.bytes.size()));
}

}  // namespace runnel::python

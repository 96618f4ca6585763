// The module behind runnel.load. Its users are in client/python/runnel/local, and its types are in
// _runnel_engine.pyi.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "pipeline/settings/model_settings.h"
#include "python/arrays.h"
#include "python/files.h"
#include "python/loaded_model.h"
#include "python/local_keys.h"
#include "python/local_stream.h"

NB_MODULE(_runnel_engine, module) {
  namespace nb = nanobind;
  using runnel::python::LoadedModel;
  using runnel::python::LocalKeys;
  using runnel::python::LocalStream;

  runnel::python::ImportNumpy();
  runnel::python::WatchForks();
  // A daemon thread may rightly hold a stream at exit.
  nb::set_leak_warnings(false);

  nb::list keywords;
  for (const auto& setting : runnel::ModelSettingTable()) keywords.append(setting.key);
  module.attr("KEYWORDS") = keywords;
  module.attr("VERSION") = RUNNEL_VERSION;

  nb::class_<LoadedModel>(module, "Model")
      .def_static("load", &LoadedModel::Load)
      .def("describe", &LoadedModel::Describe)
      .def("report", &LoadedModel::Report)
      .def(
          "open",
          [](LoadedModel& model, nb::handle state, std::optional<uint64_t> seed,
             const nb::bytes& checkpoint, int64_t rate, int64_t channels) {
            return std::make_unique<LocalStream>(model, state, seed, checkpoint, rate, channels);
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::keep_alive<0, 1>())
      .def("send_all", &LocalStream::SendAll)
      .def(
          "keys", [](LoadedModel& model) { return std::make_unique<LocalKeys>(model); },
          nb::keep_alive<0, 1>())
      .def("close", &LoadedModel::Close);

  nb::class_<LocalKeys>(module, "Keys")
      .def("send", &LocalKeys::Send)
      .def("get", &LocalKeys::Get)
      .def("set", &LocalKeys::Set)
      .def("delete", &LocalKeys::Delete)
      .def("list", &LocalKeys::List);

  nb::class_<LocalStream>(module, "Stream")
      .def("send", &LocalStream::Send)
      .def("reset", &LocalStream::Reset)
      .def("state", &LocalStream::State)
      .def("set_state", &LocalStream::SetState)
      .def("checkpoint", &LocalStream::Checkpoint);

  module.def("read_npy", &runnel::python::ReadNpyFile);
  module.def("read_table", &runnel::python::ReadTableFile);
  module.def("read_audio", &runnel::python::ReadAudioFile);
}

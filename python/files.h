// Reads the files that the command takes as input. A path is as os.fsencode gives it.
#pragma once

#include <string>
#include <vector>

#include "python/interpreter.h"

namespace runnel::python {

nb::object ReadNpyFile(const nb::bytes& path);
// [rows, columns]
nb::object ReadTableFile(const nb::bytes& path, const std::vector<std::string>& columns);
// float32 [samples, channels] in [-1, 1), and their rate.
nb::tuple ReadAudioFile(const nb::bytes& path);

}  // namespace runnel::python

// Between NumPy arrays and tensors. It calls NumPy's C API, since a window of a small model takes
// less time than the buffer protocol or DLPack would add.
#pragma once

#include <cstddef>
#include <span>

#include "engine/tensor.h"
#include "python/interpreter.h"

namespace runnel::python {

// Call once, as the module is imported.
void ImportNumpy();

// The elements of an array, or the contents of `bytes`. They last as long as `data`, which is
// replaced by a copy only if it is not row-major.
std::span<const std::byte> BytesOf(nb::object& data);

// A copy. bfloat16, which NumPy lacks, becomes float32.
nb::object ArrayOf(const TensorView& tensor);

}  // namespace runnel::python

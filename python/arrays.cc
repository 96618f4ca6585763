#include "python/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>

namespace runnel::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>);

int NumpyType(DataType type) {
  switch (type) {
    case DataType::kFloat32:
    case DataType::kBFloat16:
      return NPY_FLOAT32;
    case DataType::kFloat16:
      return NPY_FLOAT16;
    case DataType::kFloat64:
      return NPY_FLOAT64;
    case DataType::kBool:
      return NPY_BOOL;
    case DataType::kInt8:
      return NPY_INT8;
    case DataType::kInt16:
      return NPY_INT16;
    case DataType::kInt32:
      return NPY_INT32;
    case DataType::kInt64:
      return NPY_INT64;
    case DataType::kUint8:
      return NPY_UINT8;
    case DataType::kUint16:
      return NPY_UINT16;
    case DataType::kUint32:
      return NPY_UINT32;
    case DataType::kUint64:
      return NPY_UINT64;
  }
  return NPY_NOTYPE;
}

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

}  // namespace

void ImportNumpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

std::span<const std::byte> BytesOf(nb::object& data) {
  if (!PyArray_Check(data.ptr())) {
    const auto bytes = nb::cast<nb::bytes>(data);
    return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
  }
  if (!PyArray_IS_C_CONTIGUOUS(AsArray(data))) {
    data = Checked(PyArray_NewCopy(AsArray(data), NPY_CORDER));
  }
  return {static_cast<const std::byte*>(PyArray_DATA(AsArray(data))),
          static_cast<size_t>(PyArray_NBYTES(AsArray(data)))};
}

nb::object ArrayOf(const TensorView& tensor) {
  nb::object array = Checked(PyArray_SimpleNew(static_cast<int>(tensor.shape.size()),
                                               tensor.shape.data(), NumpyType(tensor.type)));
  void* elements = PyArray_DATA(AsArray(array));
  if (tensor.type == DataType::kBFloat16) {
    ToFloats(tensor.type, tensor.bytes.data(),
             {static_cast<float*>(elements), tensor.bytes.size() / ByteSize(tensor.type)});
  } else {
    std::ranges::copy(tensor.bytes, static_cast<std::byte*>(elements));
  }
  return array;
}

}  // namespace runnel::python

// ONNX Runtime at its best for small models on one thread.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <functional>
#include <numeric>
#include <string>
#include <vector>

namespace runnel::bench {

inline Ort::Session OpenSession(const std::string& path) {
  static const Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  options.SetInterOpNumThreads(1);
  options.SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  options.AddConfigEntry("session.set_denormal_as_zero", "1");
  return {environment, path.c_str(), options};
}

// A tensor over memory that the caller keeps.
inline Ort::Value Borrow(const void* data, size_t size, const std::vector<int64_t>& shape,
                         int onnx_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
  static const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(memory, const_cast<void*>(data), size, shape.data(), shape.size(),
                                  static_cast<ONNXTensorElementDataType>(onnx_type));
}

inline Ort::Value Zeros(const std::vector<int64_t>& shape) {
  auto value = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(),
                                               shape.size());
  std::fill_n(value.GetTensorMutableData<float>(),
              std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()), 0.0f);
  return value;
}

}  // namespace runnel::bench

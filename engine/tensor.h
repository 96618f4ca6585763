// Element types, shapes and raw tensors, as they cross the engine's edge.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace runnel {

// The numbers are ONNX's.
enum class DataType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBFloat16 = 16,
};

inline constexpr std::array kDataTypes = {DataType::kFloat32, DataType::kUint8,  DataType::kInt8,
                                          DataType::kUint16,  DataType::kInt16,  DataType::kInt32,
                                          DataType::kInt64,   DataType::kBool,   DataType::kFloat16,
                                          DataType::kFloat64, DataType::kUint32, DataType::kUint64,
                                          DataType::kBFloat16};

// NumPy's name: "float32", "int64", "bool".
std::string_view TypeName(DataType type);
size_t ByteSize(DataType type);
bool IsFloat(DataType type);

// float32 holds every integer up to this size.
inline constexpr int64_t kMaxExactInteger = (1 << 24) - 1;

using Shape = std::vector<int64_t>;
inline constexpr int64_t kAnySize = -1;

// Saturates at INT64_MAX, so that a limit check on an untrusted shape is safe.
int64_t ElementCount(std::span<const int64_t> shape);
// "[1,any,576]"
std::string ShapeText(std::span<const int64_t> shape);

// Row-major, little-endian elements that someone else owns. No alignment is needed.
struct TensorView {
  DataType type = DataType::kFloat32;
  std::span<const int64_t> shape;
  std::span<const std::byte> bytes;
};

struct Tensor {
  DataType type = DataType::kFloat32;
  Shape shape;
  std::vector<std::byte> bytes;

  TensorView view() const { return {type, shape, bytes}; }
};

// Reads `out.size()` elements of `type`.
void ToFloats(DataType type, const void* elements, std::span<float> out);
// Writes `values.size()` elements of `type`. An integer type saturates, and takes 0 for NaN.
void FromFloats(std::span<const float> values, DataType type, void* elements);
// The nearest value that a floating-point `type` holds.
float RoundTo(DataType type, float value);

}  // namespace runnel

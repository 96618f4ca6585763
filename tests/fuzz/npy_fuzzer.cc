// Any .npy file is refused, or gives an array that survives being written and read again.
#include <algorithm>
#include <cstdlib>

#include "engine/npy.h"
#include "formats/file.h"
#include "formats/npy.h"

namespace runnel {
namespace {

absl::StatusOr<Array> Parse(const std::string& file) {
  return ParseNpy(OwningArray(DataType::kUint8, {}, std::vector(file.begin(), file.end())));
}

void Check(const std::string& file) {
  const absl::StatusOr<Array> array = Parse(file);
  if (!array.ok()) return;
  if (array->bytes.size() != ElementCount(array->shape) * ByteSize(array->type)) std::abort();
  const Array again =
      Parse(NpyHeader(array->type, array->shape).append(AsText(array->bytes))).value();
  if (again.type != array->type || again.shape != array->shape ||
      AsText(again.bytes) != AsText(array->bytes)) {
    std::abort();
  }
  for (const DataType type : kDataTypes) Convert(*array, type).IgnoreError();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(reinterpret_cast<const char*>(data), size);
  Check(input);
  // Also laid over a good file, which a fuzzer would take long to spell out.
  std::string good = std::string("\x93NUMPY\1\0\x40\0", 10) +
                     "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3, 1, 2), }" +
                     std::string(24, '\1');
  good.resize(std::max(good.size(), size));
  for (size_t i = 0; i < size; ++i) good[i] ^= input[i];
  Check(good);
  return 0;
}

}  // namespace runnel

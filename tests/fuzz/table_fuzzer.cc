// Any text is refused, or gives a full table of finite numbers.
#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "formats/table.h"

namespace runnel {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const std::vector<std::string>& columns : {std::vector<std::string>(), {"a", "2"}}) {
    const auto table = ParseTable({reinterpret_cast<const char*>(data), size}, columns);
    if (!table.ok()) continue;
    const std::vector<float> values = Floats({table->type, table->shape, table->bytes});
    if (std::ssize(values) != ElementCount(table->shape) ||
        !std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); })) {
      std::abort();
    }
  }
  return 0;
}

}  // namespace runnel

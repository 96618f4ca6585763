#include "engine/graph/limits.h"

#include <algorithm>
#include <map>

#include "engine/error.h"

namespace runnel {

void CheckShape(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    throw LimitError(absl::StrCat("a tensor has ", shape.size(), " axes; the limit is ", kMaxRank));
  }
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size < 0) Refuse("a tensor has an axis of size ", size);
    if (size > kMaxElements / elements) {
      throw LimitError(absl::StrCat("a tensor of shape ", ShapeText(shape),
                                    " is past the limit of ", kMaxElements, " elements"));
    }
    elements *= std::max<int64_t>(size, 1);
  }
}

DataType TypeFromCode(int64_t code) {
  for (const DataType type : kDataTypes) {
    if (static_cast<int64_t>(type) == code) return type;
  }
  static const std::map<int64_t, const char*> kOthers = {
      {0, "undefined"},     {8, "string"},          {14, "complex64"},  {15, "complex128"},
      {17, "float8e4m3fn"}, {18, "float8e4m3fnuz"}, {19, "float8e5m2"}, {20, "float8e5m2fnuz"},
      {21, "uint4"},        {22, "int4"},           {23, "float4e2m1"}, {24, "float8e8m0"}};
  const auto other = kOthers.find(code);
  Refuse("element type ", other == kOthers.end() ? absl::StrCat(code) : other->second,
         " is not supported");
}

}  // namespace runnel

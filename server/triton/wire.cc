#include "server/triton/wire.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>

#include "pipeline/inputs.h"

namespace runnel::triton {
namespace {

struct WireType {
  DataType type;
  std::string_view name;
};

constexpr std::array<WireType, kDataTypes.size()> kWireTypes = {{{DataType::kFloat32, "FP32"},
                                                                 {DataType::kInt64, "INT64"},
                                                                 {DataType::kInt32, "INT32"},
                                                                 {DataType::kInt16, "INT16"},
                                                                 {DataType::kInt8, "INT8"},
                                                                 {DataType::kUint64, "UINT64"},
                                                                 {DataType::kUint32, "UINT32"},
                                                                 {DataType::kUint16, "UINT16"},
                                                                 {DataType::kUint8, "UINT8"},
                                                                 {DataType::kBool, "BOOL"},
                                                                 {DataType::kFloat16, "FP16"},
                                                                 {DataType::kBFloat16, "BF16"},
                                                                 {DataType::kFloat64, "FP64"}}};

}  // namespace

const char* WireName(DataType type) {
  return std::ranges::find(kWireTypes, type, &WireType::type)->name.data();
}

std::optional<DataType> TypeFromWire(std::string_view name) {
  const auto* const found = std::ranges::find(kWireTypes, name, &WireType::name);
  if (found == kWireTypes.end()) return std::nullopt;
  return found->type;
}

absl::StatusOr<std::shared_ptr<const ServedModel>> FindModel(const Catalog& catalog,
                                                             const std::string& name,
                                                             const std::string& version,
                                                             std::string_view checkpoint,
                                                             const std::optional<Origin>& origin) {
  if (version.empty()) return catalog.Find(name, std::nullopt, checkpoint, origin);
  int64_t number = 0;
  if (absl::SimpleAtoi(version, &number)) return catalog.Find(name, number, checkpoint, origin);
  return absl::InvalidArgumentError(
      absl::StrCat("the model's version is ", Quoted(version), "; expected a number or nothing"));
}

}  // namespace runnel::triton

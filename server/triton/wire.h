// The protocol's names for types and versions.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/catalog/catalog.h"

namespace runnel::triton {

// "FP32"
const char* WireName(DataType type);
std::optional<DataType> TypeFromWire(std::string_view name);

// As Catalog::Find, with the version as the protocol writes it.
absl::StatusOr<std::shared_ptr<const ServedModel>> FindModel(
    const Catalog& catalog, const std::string& name, const std::string& version,
    std::string_view checkpoint = {}, const std::optional<Origin>& origin = {});

}  // namespace runnel::triton

// Describes a model in the protocol's terms, with its state hidden.
#pragma once

#include <chrono>

#include "inference/inference.pb.h"
#include "server/catalog/catalog.h"

namespace runnel::triton {

void DescribeServer(inference::ServerMetadataResponse& metadata);
void Describe(const ServedModel& model, const Catalog& catalog,
              inference::ModelMetadataResponse& metadata);
// `idle_time` is for a model that states none.
void Describe(const ServedModel& model, std::chrono::milliseconds idle_time,
              inference::ModelConfig& config);

}  // namespace runnel::triton

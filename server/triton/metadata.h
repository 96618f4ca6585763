// Describes a model in the protocol's terms, with its state hidden.
#pragma once

#include <chrono>

#include "inference/inference.pb.h"
#include "server/catalog/catalog.h"

namespace runnel::triton {

void Describe(const ServedModel& model, const Catalog& catalog,
              inference::ModelMetadataResponse& metadata);
void Describe(const ServedModel& model, std::chrono::microseconds idle_time,
              inference::ModelConfig& config);

}  // namespace runnel::triton

// Why a stream carries what it does.
#pragma once

#include <string>
#include <vector>

#include "engine/model_options.h"

namespace runnel {

// What loading the model tries and finds, a line at a time, up to its decision or its refusal.
std::vector<std::string> ExplainModel(const std::string& path, const ModelOptions& options);

}  // namespace runnel

// The protocol's REST bodies: JSON, and behind it Triton's binary tensors.
#pragma once

#include <absl/status/status.h>

#include <memory>
#include <string_view>

#include "inference/inference.pb.h"
#include "server/http/response.h"
#include "server/memory/budget.h"

namespace runnel::triton {

// `json_length` is the header Inference-Header-Content-Length, which may be empty.
absl::Status ReadRestRequest(std::string_view body, std::string_view json_length,
                             const std::shared_ptr<MemoryBudget>& budget,
                             inference::ModelInferRequest& request);

// Each output is binary if `request` has asked for that.
HttpResponse RestResponse(const inference::ModelInferRequest& request,
                          const inference::ModelInferResponse& response);

}  // namespace runnel::triton

#pragma once

#include <absl/status/status.h>

#include <span>
#include <string>

#include "runnel/v1/runnel.pb.h"
#include "server/scheduling/scheduler.h"

namespace runnel {

// Serves that method for `caller`. `operators` are as in ServerOptions. May take milliseconds, so
// call it on no worker.
absl::Status ServeListStreams(const v1::ListStreamsRequest& request, const std::string& caller,
                              std::span<const std::string> operators, Scheduler& scheduler,
                              v1::ListStreamsResponse& response);

}  // namespace runnel

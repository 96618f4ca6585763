// Between the client's types and the messages of the wire API.
#pragma once

#include <absl/status/status.h>

#include "client/cpp/client.h"
#include "runnel/v1/runnel.pb.h"

namespace runnel::client {

void ToWire(const Inputs& inputs, google::protobuf::RepeatedPtrField<v1::Tensor>& tensors);
v1::Open ToWire(const StreamOptions& options);

Result FromWire(const v1::Result& result);
ModelDescription FromWire(const v1::Model& model);
absl::Status FromWire(int code, const std::string& message);

}  // namespace runnel::client

// Between the client's types and the messages of the wire API.
#pragma once

#include <absl/status/status.h>

#include <span>
#include <string>

#include "client/cpp/client.h"
#include "runnel/v1/runnel.pb.h"

namespace runnel::client {

// Unnamed inputs take the names of `specs`, since another replica may order them otherwise. A
// model's only input goes unnamed, since an update may rename it.
void ToWire(const Inputs& inputs, std::span<const TensorInfo> specs,
            google::protobuf::RepeatedPtrField<v1::Tensor>& tensors);
v1::Open ToWire(const StreamOptions& options);

ModelDescription FromWire(const v1::Model& model);
absl::Status FromWire(int code, const std::string& message);

}  // namespace runnel::client

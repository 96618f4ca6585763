// Reads results by what the replica that opened a stream says of its model.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "client/cpp/client.h"
#include "runnel/v1/runnel.pb.h"

namespace runnel::client {

// Immutable, and shared by the streams of one model.
class Codec {
 public:
  // Inputs and outputs that `known` has too come first, in its order. So the places that a program
  // has learnt hold on a replica that lists them otherwise. `known` may be null.
  Codec(const v1::Model& model, const ModelDescription* known);

  // Fails if the result is not one that this model gives.
  absl::StatusOr<Result> Read(const v1::Result& result) const;

  const std::shared_ptr<const ModelDescription>& model() const { return model_; }
  // The same only for models that a replica describes alike.
  const std::string& identity() const { return identity_; }

 private:
  bool Matches(const v1::Tensor& tensor, const TensorInfo& info, int64_t count) const;

  std::string identity_;
  std::shared_ptr<const ModelDescription> model_;
  // For each of the model's outputs, its place on the wire.
  std::vector<int> places_;
  bool framed_ = false;
  // Where chunks differ in shape, what a description says of sizes comes from a few trials.
  bool sizes_known_ = true;
};

}  // namespace runnel::client

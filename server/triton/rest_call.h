// /v2: the Open Inference Protocol over REST.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "inference/inference.pb.h"
#include "server/triton/sequence_table.h"
#include "server/web/http_call.h"
#include "server/web/incoming.h"

namespace runnel::triton {

class RestCall final : public HttpCall {
 public:
  // `idle_time` is that of a sequence whose model states none.
  RestCall(ProtocolHost& host, HttpRequest request, SequenceTable* sequences,
           std::chrono::milliseconds idle_time);
  ~RestCall() override;

 private:
  class Pending;

  // Like gRPC's health checks, these need no token.
  bool needs_authentication() const override { return !is_probe(); }
  void OnRequest() override;
  void OnPiece(std::string_view piece, bool is_last, bool is_text) override;

  bool is_probe() const { return request().path.size() == 3 && request().path[1] == "health"; }
  // `action` is what follows the model in the path, if anything.
  void ServeModel(const std::string& action);
  void Describe(const std::string& action);
  void RefuseSize();
  // Call these two with no lock held.
  void Infer();
  void Finish(const absl::Status& status);

  SequenceTable& sequences_;
  const std::chrono::milliseconds idle_time_;
  Incoming body_;
  inference::ModelInferRequest message_;
  inference::ModelInferResponse response_;
  std::unique_ptr<Pending> pending_;
};

}  // namespace runnel::triton

// RunnelService.Run: one stream, from open to close, in one call.
#pragma once

#include <vector>

#include "runnel/v1/runnel.pb.h"
#include "server/native/wire.h"
#include "server/rpc/unary_call.h"

namespace runnel {

class RunCall final : public UnaryCall<v1::RunRequest, v1::RunResponse>, public StreamListener {
 public:
  using UnaryCall::UnaryCall;

 private:
  void OnRequest(const v1::RunRequest& request) override;
  void OnDone() override;
  void OnAnswer(Request& request, const Answer& answer) override;
  void OnEnd(const Ending& ending) override;
  void Fail(const absl::Status& status);

  OpenedStream opened_;
  std::vector<Request> requests_;
  bool wants_checkpoint_ = false;
};

}  // namespace runnel

// RunnelService.Stream: turns commands into requests, and answers into events.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <vector>

#include "runnel/v1/runnel.pb.h"
#include "server/native/descriptions.h"
#include "server/native/partial_opens.h"
#include "server/rpc/bidi_call.h"

namespace runnel {

class StreamCall final : public BidiCall<v1::StreamRequest, v1::StreamResponse> {
 public:
  explicit StreamCall(ProtocolHost& host);
  ~StreamCall() override;

 private:
  using Received = std::shared_ptr<const Message<v1::StreamRequest>>;
  struct Pending;
  struct Member;

  void OnStart() override { FinishIfOver(); }
  void OnMessage(const Received& message) override;
  void OnHalfClose() override;
  void OnWritten() override;
  void OnDrain() override { FinishIfOver(); }
  void OnRevoked(const absl::Status& why) override { Finish(why); }
  void OnDone() override;

  void Open(uint64_t id, const v1::Open& open);
  void AddPiece(uint64_t id, const v1::OpenPiece& piece);
  void Apply(const v1::Command& command, const Received& message);
  void ApplyUnopened(const v1::Command& command);
  template <typename Proto>
  void Submit(Member& member, const Proto& action, const Received& message);
  void Answered(Member& member, Pending& request, const Answer& answer);
  void Ended(Member& member, const Ending& ending);
  void SendNotice(const Member& member, const absl::Status& why);

  // `bytes` is about what the event will hold beyond a result, which is charged once written.
  v1::Event& NewEvent(uint64_t id, int64_t bytes = 0);
  void Fail(uint64_t id, uint64_t sequence, const absl::Status& status);
  v1::Closed& SendClosed(uint64_t id, const absl::Status& status, int64_t bytes = 0);
  void FinishIfOver();

  // The scheduler owns each from Open until Ended.
  absl::flat_hash_map<uint64_t, Member*> members_;
  PartialOpens partial_opens_;
  Descriptions descriptions_;
  std::vector<std::shared_ptr<Stream>> paused_;
  std::vector<std::unique_ptr<Pending>> spare_requests_;
};

}  // namespace runnel

// /v1/stream/MODEL: a WebSocket that is one stream.
#pragma once

#include <deque>
#include <list>
#include <string>
#include <vector>

#include "server/native/wire.h"
#include "server/web/http_call.h"
#include "server/web/socket_messages.h"

namespace runnel {

class SocketCall final : public HttpCall, public StreamListener {
 public:
  using HttpCall::HttpCall;

 private:
  void OnRequest() override;
  void OnPiece(std::string_view piece, bool is_last, bool is_text) override;
  void OnDrain() override;
  void OnRevoked(const absl::Status& why) override { End(why); }
  void OnDone() override;
  std::optional<SocketMessage> TakeMessage() override;
  bool WantsData() override;

  void OnAnswer(Request& request, const Answer& answer) override;
  void OnEnd(const Ending& ending) override;
  void Flush() override { Wake(); }
  void OnNotice(const absl::Status& why) override;

  void Open();
  // Logs why it has no stream, and ends the socket.
  void Refuse(const absl::Status& why);
  int64_t MessageLimit(bool is_text) const;
  void OnMessage(bool is_text);
  // Submits the request in `next_`, unless the stream is ending.
  void Submit();
  void AskForCheckpoint(const std::string& notice);

  void Send(std::string data, SocketMessage::Kind kind = SocketMessage::Kind::kText);
  // Says why, unless it is OK, and closes the socket once all before has been sent.
  void End(const absl::Status& status, uint16_t close_code = 0);
  bool congested() const { return unsent_bytes_ >= limits().call_queued_bytes; }

  StreamQuery query_;
  OpenedStream opened_;
  std::vector<JsonOutput> outputs_;
  // The one that is arriving, if any; and those that the scheduler has, oldest first.
  std::list<SocketRequest> next_;
  std::list<SocketRequest> submitted_;
  std::deque<SocketMessage> outbox_;
  // Of the outbox and the message being written; and of the latter alone.
  int64_t unsent_bytes_ = 0;
  int64_t writing_bytes_ = 0;
  int64_t message_bytes_ = 0;
  // Such a message may never end, so it ends the stream.
  absl::Status too_large_;
  bool paused_ = false;
  bool ended_ = false;
};

}  // namespace runnel

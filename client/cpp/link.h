// One call to one server, and the streams that it carries.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <grpcpp/generic/generic_stub.h>

#include <deque>
#include <memory>
#include <vector>

#include "client/cpp/dial.h"
#include "client/cpp/pace_meter.h"
#include "client/cpp/session.h"
#include "runnel/v1/runnel.grpc.pb.h"

namespace runnel::client {

class Endpoint;

// What all links of one client share.
struct LinkHost {
  const ClientOptions& options;
  grpc::CompletionQueue& queue;
  // The links that are due a Flush.
  std::vector<Link*> touched;
};

// Guarded by the router's mutex. Must live until done().
class Link {
 public:
  enum class Step : uint8_t { kList, kStart, kRead, kWrite, kProbe, kFinish };
  // What the completion queue hands back.
  struct Tag {
    Link* link;
    Step step;
  };
  using Sessions = absl::flat_hash_map<uint64_t, std::shared_ptr<Session>>;
  // A link is silent at this many watches in a row with no word. Watches are counted, and not
  // seconds, so that a client that was itself held up blames no server.
  static constexpr int kWatchesToSilence = 4;

  Link(Endpoint& endpoint, LinkHost& host) : endpoint_(endpoint), host_(host) {}
  absl::Status Start();
  // After kRead, response() holds the events until Flush. Returns whether the call has just ended.
  bool OnComplete(Step step, bool ok);
  v1::StreamResponse& response() { return response_; }
  // Why the call ended.
  absl::Status status() const;

  // Returns the stream's number here. Open follows, and then Attach if the server takes it.
  uint64_t Reserve(const std::shared_ptr<Session>& session);
  void Open(uint64_t id, v1::Open open);
  void Attach(uint64_t id);
  // Forgets a stream or an offer that the server no longer has; or one that it may still have.
  void Detach(uint64_t id);
  void Evict(uint64_t id);
  // Notes that the session may have something to send.
  void Wake(Session& session);
  void CountChunk(bool fills_window) { pace_meter_.CountChunk(fills_window); }
  // Unless a write is under way, starts one with all that is waiting. Then starts the next read.
  void Flush();
  // Takes no more streams, and ends the call when its last one has left.
  void Retire();
  void Cancel();
  // Call at a steady pace. Returns whether the link has just fallen silent.
  bool Watch();

  Endpoint& endpoint() const { return endpoint_; }
  // The streams that are open here, and those that are about to be.
  const Sessions& sessions() const { return sessions_; }
  const Sessions& offers() const { return offers_; }
  // What the server had when the link came up.
  const v1::ListModelsResponse& listing() const { return listing_; }
  Clock::time_point started_at() const { return started_at_; }
  bool connecting() const { return state_ == State::kConnecting; }
  bool accepting() const { return state_ == State::kUp && !retired_; }
  bool retired() const { return retired_; }
  bool silent() const { return quiet_watches_ >= kWatchesToSilence; }
  bool done() const { return state_ == State::kFinished && !writing_ && probe_ == nullptr; }

 private:
  enum class State : uint8_t { kConnecting, kUp, kFinishing, kFinished };
  struct Probe {
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> call;
    grpc::ByteBuffer response;
    grpc::Status status;
  };

  void Touch();
  void StartProbe();
  void OnWord() {
    heard_ = true;
    quiet_watches_ = 0;
  }
  // Adds the command to the request, unless that is full.
  bool Take(v1::Command& command);
  void GatherErrands();
  void GatherTurns();
  void Write();

  Endpoint& endpoint_;
  LinkHost& host_;
  const Clock::time_point started_at_ = Clock::now();
  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext list_context_;
  std::unique_ptr<grpc::ClientAsyncResponseReader<v1::ListModelsResponse>> list_call_;
  v1::ListModelsResponse listing_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::StreamRequest, v1::StreamResponse>> call_;
  std::unique_ptr<Probe> probe_;
  Tag list_tag_ = {this, Step::kList};
  Tag start_tag_ = {this, Step::kStart};
  Tag read_tag_ = {this, Step::kRead};
  Tag write_tag_ = {this, Step::kWrite};
  Tag probe_tag_ = {this, Step::kProbe};
  Tag finish_tag_ = {this, Step::kFinish};
  v1::StreamRequest request_;
  size_t request_bytes_ = 0;
  size_t max_message_bytes_ = SIZE_MAX;
  v1::StreamResponse response_;
  grpc::Status status_;
  State state_ = State::kConnecting;
  bool touched_ = false;
  bool read_due_ = false;
  bool writing_ = false;
  bool writes_over_ = false;
  bool retired_ = false;
  bool heard_ = false;
  int quiet_watches_ = 0;

  PaceMeter pace_meter_;
  Sessions sessions_;
  Sessions offers_;
  uint64_t next_id_ = 0;
  // The numbers of the streams with something to send, in turn.
  std::deque<uint64_t> turns_;
  // What opens streams or drops them, and how many of those the request has been through.
  std::deque<v1::Command> errands_;
  size_t errands_taken_ = 0;
  bool errands_first_ = false;
};

}  // namespace runnel::client

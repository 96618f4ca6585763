// A call with a stream of messages each way, and bounded queues in both.
#pragma once

#include <grpcpp/support/async_stream.h>

#include <list>
#include <memory>
#include <optional>
#include <utility>

#include "server/rpc/grpc_call.h"
#include "server/rpc/message.h"
#include "server/rpc/status.h"

namespace runnel {

// Reads only while the messages that it holds, in and out, are within Limits::call_queued_bytes.
// See Call for the rules on locking.
template <typename In, typename Out>
class BidiCall : public GrpcCall {
 public:
  using GrpcCall::GrpcCall;

  template <typename Service, typename Method>
  void RequestFrom(Service& service, Method method, void* tag) {
    (service.*method)(&context(), &stream_, &host().queue, &host().queue, tag);
  }

 protected:
  // Flush follows each of these four.
  virtual void OnStart() {}
  // Hold `message` for as long as requests view it, and call Flush after letting it go.
  virtual void OnMessage(const std::shared_ptr<const Message<In>>& message) = 0;
  // The client will send no more. Must lead to Finish, now or later.
  virtual void OnHalfClose() = 0;
  // The client has taken a message, so congested() may have changed.
  virtual void OnWritten() {}

  // One message that is not queued yet, so that it can be filled with no lock held.
  using Draft = std::list<Message<Out>>;
  Draft NewDraft() {
    Draft draft;
    draft.emplace_back(queued_bytes(), server_bytes());
    return draft;
  }
  void Send(Draft draft) {
    sealed_bytes_ = outbox_.empty() ? 0 : sealed_bytes_ + outbox_.back().bytes();
    outbox_.splice(outbox_.end(), draft);
  }
  // Queues a message, to be filled and charged about its size before Flush.
  Message<Out>& NewMessage() {
    Send(NewDraft());
    return outbox_.back();
  }
  // The last one queued, to which more can still be added. Null if there is none.
  Message<Out>* UnsentMessage() { return outbox_.empty() ? nullptr : &outbox_.back(); }
  // Whether the client has fallen behind in reading, so that its streams should pause.
  bool congested() const {
    return !outbox_.empty() && sealed_bytes_ + outbox_.back().bytes() >= limits().call_queued_bytes;
  }

  // Starts whatever write and read are due.
  void Flush() {
    if (done() || finished_) return outbox_.clear();
    if (!writing_ && !outbox_.empty()) {
      Write();
      read_waits_ = false;
    } else if (!writing_ && ending_) {
      finished_ = true;
      stream_.Finish(ToGrpc(*ending_), finish_operation_.Tag(*this));
    }
    if (reading_ || read_waits_ || half_closed_ || ending_ || !MayRead()) return;
    reading_ = true;
    stream_.Read(&received_, read_operation_.Tag(*this));
  }

  // Ends the call once what is queued has been written. Only the first counts.
  void Finish(const absl::Status& status) {
    if (!ending_) ending_ = status;
    Flush();
  }

  bool half_closed() const { return half_closed_; }

 private:
  void OnAccept(const absl::Status& admitted) final {
    if (!admitted.ok()) return Finish(admitted);
    OnStart();
    Flush();
  }

  void Received(bool ok) {
    // Parsed before the lock, so that other workers can go on answering.
    auto message = ok ? std::make_shared<Message<In>>(queued_bytes(), server_bytes()) : nullptr;
    const auto length = static_cast<int64_t>(received_.Length());
    const absl::Status status =
        ok ? message->Parse(received_, host().scheduler.memory()) : absl::OkStatus();
    const bool parsed = ok && status.ok();
    const auto lock = Lock();
    CountRead(length);
    load().receiving = ok;
    if (done() || ending_) return;
    reading_ = false;
    read_waits_ = parsed && SeemsToTakeTurns(*message);
    if (read_waits_ && !std::exchange(reminding_, true)) {
      CompleteAfterBatches(read_later_operation_.Tag(*this));
    }
    if (!ok) {
      half_closed_ = true;
      OnHalfClose();
    } else if (parsed) {
      OnMessage(std::exchange(message, nullptr));
    } else if (absl::IsResourceExhausted(status) && writing_) {
      // Its client may never read what is ahead of the status.
      Cut(status);
    } else {
      Finish(status);
    }
    Flush();
  }

  // Starting a read makes gRPC send a window update, which costs a system call unless an answer has
  // just carried it. So where a client seems to wait for each answer, the next read waits too. Now
  // and then it does not, to find out whether the client has begun to send ahead.
  bool SeemsToTakeTurns(const Message<In>& message) {
    constexpr uint32_t kProbeInterval = 16;
    turns_taken_ = queued_bytes() > message.bytes() ? 0 : turns_taken_ + 1;
    return turns_taken_ > kProbeInterval && turns_taken_ % kProbeInterval != 0;
  }

  void ReadLater() {
    const auto lock = Lock();
    reminding_ = false;
    if (std::exchange(read_waits_, false)) Flush();
  }

  void Write() {
    grpc::WriteOptions options;
    if (outbox_.size() > 1) options.set_buffer_hint();
    writing_ = true;
    const grpc::ByteBuffer bytes = Serialize(*outbox_.front());
    // gRPC holds it until the client has read it.
    if (std::cmp_greater_equal(bytes.Length(), kLeastCountedBytes)) {
      in_flight_.emplace(queued_bytes(), server_bytes());
      in_flight_->Charge(static_cast<int64_t>(bytes.Length()));
    }
    load().writing_since = Clock::now();
    stream_.Write(bytes, options, write_operation_.Tag(*this));
    if (outbox_.size() > 1) sealed_bytes_ -= outbox_.front().bytes();
    outbox_.pop_front();
  }

  // A write fails only when the call is over, which OnDone will tell.
  void Written(bool ok) {
    const auto lock = Lock();
    writing_ = false;
    in_flight_.reset();
    load().writing_since = Clock::time_point::max();
    if (!ok) finished_ = true;
    if (ok && !done()) OnWritten();
    Flush();
  }

  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context()};
  grpc::ByteBuffer received_;
  std::list<Message<Out>> outbox_;
  // Empty, and charged for a large write in flight.
  std::optional<Message<Out>> in_flight_;
  // Of all in the outbox but the last, which may still grow.
  int64_t sealed_bytes_ = 0;
  // Messages in a row that came when the call held no other.
  uint32_t turns_taken_ = 0;
  bool reading_ = false;
  // For the next write, or else for ReadLater, which is due while `reminding_`.
  bool read_waits_ = false;
  bool reminding_ = false;
  bool writing_ = false;
  bool half_closed_ = false;
  std::optional<absl::Status> ending_;
  bool finished_ = false;
  Operation read_operation_{[this](bool ok) { Received(ok); }};
  Operation read_later_operation_{[this](bool) { ReadLater(); }};
  Operation write_operation_{[this](bool ok) { Written(ok); }};
  Operation finish_operation_{[](bool) {}};
};

}  // namespace runnel

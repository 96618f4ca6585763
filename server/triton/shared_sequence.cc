#include "server/triton/shared_sequence.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "pipeline/stream_memory.h"
#include "server/memory/budget.h"
#include "server/store/sequence_store.h"
#include "server/triton/errors.h"
#include "server/triton/request_history.h"
#include "server/triton/wire.h"

namespace runnel::triton {
namespace {

// Of a state on its way from Redis and back, beside the stream's own.
constexpr int64_t kCopiesInTransit = 2;

bool HasState(Phase phase) { return phase == Phase::kStored || phase == Phase::kAbandoned; }

void LogIfOvertaken(const absl::Status& status) {
  if (absl::IsAborted(status)) {
    spdlog::warn("dropped a sequence's state: it was started again on another replica");
  }
}

// The table keeps a sequence alive while it handles an event, so callbacks may hold `this`.
class SharedSequence final : public Sequence {
 public:
  SharedSequence(ProtocolHost& host, SequenceTable& table, std::string key, SequenceStore& store)
      : Sequence(host, table, std::move(key)), store_(store) {}

 private:
  bool keeps_checkpoints() const override { return true; }

  void Revive(Inference& request) override {
    const auto model = FindModel(host().catalog, request.model_name(), request.model_version());
    // A stored checkpoint may find a model that has been removed.
    const bool may_be_found = !request.starts() && host().catalog.Knows(request.model_name());
    if (!model.ok() && !may_be_found) return Finish(request, model.status());
    if (request.admitted() < setback_time_) return Refuse(request, setback_);
    if (const absl::Status room = MakeRoomForRecord(model); !room.ok()) return Fail(request, room);
    store_.Read(key(), [this, &request](absl::StatusOr<SequenceRecord> record) {
      if (!record.ok()) return Fail(request, record.status());
      record_ = *std::move(record);
      TakeUp(request);
    });
  }

  absl::Status MakeRoomForRecord(const absl::StatusOr<std::shared_ptr<const ServedModel>>& model) {
    const std::shared_ptr<MemoryBudget>& budget = host().scheduler.memory();
    const int64_t bytes = model.ok() ? kCopiesInTransit * MemoryBytes(**model) : 0;
    transit_ = {budget, MemoryUse::kWorking};
    if (bytes < kLeastCountedBytes || transit_.Promise(bytes, MemoryLevel::kNewStreams)) {
      return absl::OkStatus();
    }
    return budget->Refuse(Work::kStream, "this sequence's state",
                          "send the request to another replica, or here after a pause");
  }

  void TakeUp(Inference& request) {
    if (const std::optional<absl::Status> answer = AnswerRetry(request, record_)) {
      return answer->ok() ? Finish(request, *answer) : Refuse(request, *answer);
    }
    if (const absl::Status error = CheckPhase(request); !error.ok()) return Fail(request, error);
    const absl::Status opened = Open(request, request.starts() ? "" : record_.checkpoint);
    if (!opened.ok()) return Finish(request, HoldBackQueued(opened));
    if (request.starts()) record_.recent_requests.clear();
    request.call() == kUnary ? Run(request) : Hold(request);
  }

  absl::Status CheckPhase(const Inference& request) const {
    const Phase phase = record_.phase;
    if (request.starts()) {
      const bool live = phase == Phase::kStored || phase == Phase::kHeld;
      return live ? SequenceIsLive(request) : absl::OkStatus();
    }
    if (HasState(phase)) {
      return record_.checkpoint.empty() ? LostSequence(request) : absl::OkStatus();
    }
    if (phase == Phase::kHeld) return SequenceIsHeld(request);
    if (phase == Phase::kLost) return LostSequence(request);
    if (phase == Phase::kExpired) return ExpiredSequence(request, store_.expiry());
    return UnknownSequence(request);
  }

  void Hold(Inference& request) {
    const std::string version = store_.NewVersion();
    store_.Write({key(), {Phase::kHeld, version}, record_.version},
                 [this, &request, version](const absl::Status& status) {
                   if (!status.ok()) return UndoHold(request, version, status);
                   held_ = true;
                   record_.version = version;
                   std::string().swap(record_.checkpoint);
                   transit_.Release();
                   Run(request);
                 });
  }

  // A hold that timed out may yet erase the stored state, so that is written again.
  void UndoHold(Inference& request, const std::string& hold_version, const absl::Status& error) {
    if (absl::IsUnavailable(error)) {
      StoreWrite undo{key(), record_, hold_version, record_.version, /*insist=*/true};
      undo.record.version = store_.NewVersion();
      if (!HasState(undo.record.phase)) undo.record.phase = Phase::kEnded;
      store_.Write(std::move(undo), nullptr);
    }
    EndStream([this, &request, error](const Ending&) { Fail(request, error); });
  }

  void Conclude(Inference& request, const absl::Status& status) override {
    if (status.ok()) Remember(request, record_);
    const bool over = IsOver(request, status);
    if (held_ && !over && (request.call() != kUnary || !status.ok())) {
      return Finish(request, status);
    }
    EndStream([this, &request, status, over](const Ending& ending) {
      if (!held_ && !status.ok()) return Finish(request, status);
      // Nothing can go back to an earlier state, so a held sequence's end need not be on record.
      const bool must_be_stored = !(held_ && over);
      store_.Write(
          over ? NextWrite(Phase::kEnded, "") : NextWrite(Phase::kStored, ending.checkpoint),
          [this, &request, status, must_be_stored](const absl::Status& stored) {
            if (!stored.ok() && must_be_stored) return Fail(request, stored);
            Finish(request, status);
          });
    });
  }

  void OnCallEnded() override {
    open() ? Retire([this] { Next(); }) : Next();
  }

  // Does not wait for the write. Until it lands, readers find the record held, and wait for it.
  void Retire(Then then) override {
    EndStream([this, then = std::move(then)](const Ending& ending) {
      if (held_) {
        store_.Write(NextWrite(abandoned() ? Phase::kAbandoned : Phase::kStored, ending.checkpoint),
                     LogIfOvertaken);
      }
      then();
    });
  }

  // Gives up the hold, if there is one.
  StoreWrite NextWrite(Phase phase, const std::string& checkpoint) {
    std::string().swap(record_.checkpoint);
    StoreWrite write{key(), record_, record_.version};
    write.record.phase = phase;
    write.record.version = store_.NewVersion();
    write.record.checkpoint = checkpoint;
    if (std::exchange(held_, false)) {
      // This is the only copy, even if Redis has lost the mark.
      write.or_replaces = "";
      write.insist = true;
    }
    return write;
  }

  // The client will retry after such an error, so those it sent ahead must fail too, not overtake.
  const absl::Status& HoldBackQueued(const absl::Status& error) {
    if (absl::IsUnavailable(error) || absl::IsResourceExhausted(error) || absl::IsAborted(error)) {
      setback_time_ = Clock::now();
      setback_ = error;
    }
    return error;
  }

  void Fail(Inference& request, const absl::Status& error) {
    Refuse(request, HoldBackQueued(error));
  }

  SequenceStore& store_;
  // As last read, with the requests applied since.
  SequenceRecord record_;
  MemoryCharge transit_;
  bool held_ = false;
  Clock::time_point setback_time_;
  absl::Status setback_;
};

}  // namespace

std::shared_ptr<Sequence> NewSharedSequence(ProtocolHost& host, SequenceTable& table,
                                            std::string key, SequenceStore& store) {
  return std::make_shared<SharedSequence>(host, table, std::move(key), store);
}

}  // namespace runnel::triton

#include "server/triton/shared_sequence.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "pipeline/checkpoint.h"
#include "pipeline/keys/stored_update.h"
#include "pipeline/resumption.h"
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

// Whether it goes on with a sequence whose state is back in the store once it has been answered.
bool IsPassing(const Inference& request) { return !request.starts() && request.call() == kUnary; }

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
  bool overtaken() const override { return held() && *hold_overtaken_; }
  bool held() const { return hold_overtaken_ != nullptr; }

  // Once it is stored, a live sequence is started anew as any other is.
  void Restart(Inference& request) override {
    Retire([this, &request] { Revive(request); });
  }

  void Revive(Inference& request) override {
    const auto model = FindModel(host().catalog, request.model_name(), request.model_version());
    // A stored checkpoint may find a model that has been removed.
    const bool may_be_found = !request.starts() && host().catalog.Knows(request.model_name());
    if (!model.ok() && !may_be_found) return Finish(request, model.status());
    idle_time_ = IdleTime(request, store_.expiry());
    if (request.admitted() < setback_time_) return Refuse(request, setback_);
    if (const absl::Status room = MakeRoomForRecord(request, model); !room.ok())
      return Fail(request, room);
    store_.Read(key(), /*patient=*/!request.starts(),
                [this, &request](absl::StatusOr<SequenceRecord> record) {
                  if (!record.ok()) return Fail(request, record.status());
                  record_ = *std::move(record);
                  TakeUp(request);
                });
  }

  absl::Status MakeRoomForRecord(const Inference& request,
                                 const absl::StatusOr<std::shared_ptr<const ServedModel>>& model) {
    const std::shared_ptr<MemoryBudget>& budget = host().scheduler.memory();
    const int64_t state_bytes = model.ok() ? MemoryBytes(**model) : 0;
    const int64_t bytes = kCopiesInTransit * state_bytes;
    const MemoryLevel level = LevelToOpen(*budget, state_bytes, IsPassing(request));
    transit_ = {budget, MemoryUse::kWorking};
    if (bytes < kLeastCountedBytes || transit_.Promise(bytes, level)) {
      return absl::OkStatus();
    }
    return budget->Refuse(Work::kStream, "this sequence's state",
                          "send the request to another replica, or here after a pause");
  }

  void TakeUp(Inference& request) {
    if (const std::optional<absl::Status> answer = AnswerRetry(request, record_)) {
      return answer->ok() ? Finish(request, *answer) : Refuse(request, *answer);
    }
    if (request.starts()) return Start(request);
    if (const absl::Status error = CheckPhase(request); !error.ok()) return Fail(request, error);
    // That takes no model, so it works whatever wrote the state.
    if (request.only_ends()) return Store(request, Phase::kEnded, "");
    if (const absl::Status opened = GoOn(request); !opened.ok()) {
      return Finish(request, HoldBackQueued(opened));
    }
    request.call() == kUnary ? Run(request) : Hold(request, [this, &request] { Run(request); });
  }

  // It runs before anything is written, so one that fails leaves a live sequence as it was.
  void Start(Inference& request) {
    const auto model = FindModel(host().catalog, request.model_name(), request.model_version());
    const absl::Status opened = model.ok() ? Open(request, *model) : model.status();
    opened.ok() ? Run(request) : Finish(request, HoldBackQueued(opened));
  }

  absl::Status CheckPhase(const Inference& request) const {
    switch (record_.phase) {
      case Phase::kStored:
        return record_.checkpoint.empty() ? LostSequence(request) : absl::OkStatus();
      case Phase::kHeld:
        return SequenceIsHeld(request);
      case Phase::kLost:
        return LostSequence(request);
      case Phase::kExpired:
        return ExpiredSequence(request, idle_time_);
      case Phase::kRemoved:
        return RemovedSequence(request);
      case Phase::kDamaged:
        return DamagedSequence(request);
      case Phase::kUnknown:
        if (store_.EmptiedWithin(idle_time_)) return FlushedSequence(request);
        break;
      case Phase::kEnded:
        break;
    }
    return UnknownSequence(request);
  }

  // On the model that wrote the record if that is still here, and otherwise as `on_update` says.
  absl::Status GoOn(Inference& request) {
    const std::string& checkpoint = record_.checkpoint;
    const Resume resume{.accept = Distance::kUpdate,
                        .origin = ReadOrigin(record_.origin),
                        .next_answer = CheckpointNextSequence(checkpoint)};
    const auto found = FindModel(host().catalog, request.model_name(), request.model_version(),
                                 checkpoint, resume.origin);
    if (!found.ok()) return found.status();
    const ServedModel& model = **found;
    const Verdict verdict = Judge(model, checkpoint, resume);
    absl::Status refusal = verdict.refusal;
    if (verdict.update) {
      const bool same_layout = resume.origin ? resume.origin->layout == model.origin.layout
                                             : HasEntriesFor(model, checkpoint);
      if (const auto update = UpdateOfStoredState(model, same_layout); !update.ok()) {
        refusal = AboutSequence(request, update.status());
      }
    }
    if (refusal.ok()) {
      return Open(request, *found,
                  {.checkpoint = checkpoint,
                   .resume = &resume,
                   .update = verdict.update,
                   .goes_on = IsPassing(request)});
    }
    ModelStatistics& statistics = host().scheduler.statistics().ForModel(model.name);
    ++statistics.updates[static_cast<size_t>(OnUpdate::kFail)];
    statistics.CountError(refusal.code());
    return refusal;
  }

  void Hold(Inference& request, Then then) {
    const StoreWrite hold = WriteOf({.phase = Phase::kHeld});
    store_.Write(hold, [this, &request, hold, then = std::move(then)](const absl::Status& status) {
      if (!status.ok()) return UndoHold(request, hold, status);
      hold_overtaken_ = store_.KeepHold(hold);
      if (request.starts()) NoteStart(request);
      record_.phase = Phase::kStored;
      record_.stamp = StampOf(hold.record);
      std::string().swap(record_.checkpoint);
      transit_.Release();
      then();
    });
  }

  // A hold that timed out may yet erase the stored state, so that is written again.
  void UndoHold(Inference& request, const StoreWrite& hold, const absl::Status& error) {
    if (absl::IsUnavailable(error)) {
      if (record_.phase != Phase::kStored) record_.phase = Phase::kEnded;
      StoreWrite undo = WriteOf(record_);
      undo.replaces += StampOf(hold.record);
      undo.holder = hold.holder;
      undo.insist = true;
      store_.Write(std::move(undo), [](const absl::Status&) {});
    }
    EndStream([this, &request, error](const Ending&) { Fail(request, error); });
  }

  // A start that is only sent again comes to the same as the first.
  bool Restarts(const Inference& request) const {
    const bool was_live = record_.phase == Phase::kStored || record_.phase == Phase::kHeld;
    const std::string digest = request.starts() ? DigestOf(request) : "";
    return request.starts() && was_live && (digest.empty() || record_.recent_requests != digest);
  }

  void NoteStart(const Inference& request) {
    if (Restarts(request)) CountRestart();
    record_.recent_requests.clear();
  }

  void Conclude(Inference& request, const absl::Status& status) override {
    const auto answer = [this, &request] {
      Remember(request, record_);
      Finish(request, absl::OkStatus());
    };
    if (!status.ok()) {
      if (held()) return Finish(request, status);
      return EndStream([this, &request, status](const Ending&) { Finish(request, status); });
    }
    if (request.call() != kUnary && !request.ends())
      return held() ? answer() : Hold(request, answer);
    EndStream([this, &request](const Ending& ending) {
      request.ends() ? Store(request, Phase::kEnded, "")
                     : Store(request, Phase::kStored, ending.checkpoint);
    });
  }

  // Finishes a request that has been applied, once that is on record.
  void Store(Inference& request, Phase phase, const std::string& checkpoint) {
    // Nothing can go back to an earlier state, so a held sequence's end need not be on record.
    const bool must_be_stored = !(held() && phase == Phase::kEnded);
    const bool restarts = Restarts(request);
    if (request.starts()) record_.recent_requests.clear();
    Remember(request, record_);
    store_.Write(NextWrite(phase, checkpoint),
                 [this, &request, must_be_stored, restarts](const absl::Status& stored) {
                   if (!stored.ok() && must_be_stored) return Fail(request, stored);
                   if (restarts) CountRestart();
                   Finish(request, absl::OkStatus());
                 });
  }

  void OnCallEnded() override {
    open() ? Retire([this] { Next(); }) : Next();
  }

  // Does not wait for the write. Until it lands, readers find the record held, and wait for it.
  void Retire(Then then) override {
    EndStream([this, then = std::move(then)](const Ending& ending) {
      if (held()) {
        StoreWrite write = NextWrite(Phase::kStored, ending.checkpoint);
        // It has spent its repository's idle time here.
        if (absl::IsDeadlineExceeded(ending.status) && model().triton.idle_time) {
          write.idle_time = std::chrono::milliseconds(1);
        }
        store_.Write(std::move(write), LogIfOvertaken);
      }
      then();
    });
  }

  // In place of the record that was last read or written.
  StoreWrite WriteOf(const SequenceRecord& record) {
    return {.key = key(),
            .phase = record.phase,
            .record = store_.Encode(record),
            .replaces = record_.stamp,
            .idle_time = idle_time_,
            .holder = record_.phase == Phase::kHeld ? record_.writer : ""};
  }

  // Gives up the hold, if there is one.
  StoreWrite NextWrite(Phase phase, const std::string& checkpoint) {
    std::string().swap(record_.checkpoint);
    SequenceRecord next = record_;
    next.phase = phase;
    next.checkpoint = checkpoint;
    next.origin = checkpoint.empty() ? "" : model().written_origin;
    StoreWrite write = WriteOf(next);
    if (const auto overtaken = std::exchange(hold_overtaken_, nullptr)) {
      store_.EndHold(key());
      // This is the only copy, even if Redis has lost the mark.
      write.fills_gap = write.insist = !*overtaken;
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
  std::chrono::milliseconds idle_time_{0};
  MemoryCharge transit_;
  // Null unless this replica holds the sequence.
  std::shared_ptr<const std::atomic<bool>> hold_overtaken_;
  Clock::time_point setback_time_;
  absl::Status setback_;
};

}  // namespace

std::shared_ptr<Sequence> NewSharedSequence(ProtocolHost& host, SequenceTable& table,
                                            std::string key, SequenceStore& store) {
  return std::make_shared<SharedSequence>(host, table, std::move(key), store);
}

}  // namespace runnel::triton

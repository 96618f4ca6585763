// One Triton sequence, whose state lives in this process.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/rpc/protocol.h"
#include "server/triton/gap.h"
#include "server/triton/inference.h"

namespace runnel::triton {

class SequenceTable;

// Handles one event at a time, in the order posted. Handling may pass from thread to thread, holds
// no lock, and is over when it calls Next. So a request sees all that those before it did, and one
// that fails changes nothing.
class Sequence : public StreamListener, public std::enable_shared_from_this<Sequence> {
 public:
  struct Event {
    enum Kind : uint8_t { kRequest, kStreamEnded, kCallEnded } kind = kRequest;
    Inference* request = nullptr;
  };

  Sequence(ProtocolHost& host, SequenceTable& table, std::string key)
      : host_(host), table_(table), key_(std::move(key)) {}

  // Handles the next event, if there is one. Call with no lock held.
  void Next();

  void OnAnswer(Request& request, const Answer& answer) final;
  void OnEnd(const Ending& ending) final;

 protected:
  using Then = std::function<void()>;

  // Serves a request that finds no stream open.
  virtual void Revive(Inference& request);
  // Serves a start that finds a stream open. If it fails, the sequence goes on as it was.
  virtual void Restart(Inference& request);
  // Finishes a request that has run, well or not.
  virtual void Conclude(Inference& request, const absl::Status& status);
  // Lets go of the stream of a sequence that its client has not ended.
  virtual void Retire(Then then);
  virtual void OnCallEnded() { Next(); }
  // Whether the open stream is no longer the sequence's, which was started anew elsewhere.
  virtual bool overtaken() const { return false; }
  // Whether a stream's end must bring its checkpoint.
  virtual bool keeps_checkpoints() const { return false; }

  // `options` need only say what the stream goes on from.
  absl::Status Open(Inference& request, std::shared_ptr<const ServedModel> model,
                    OpenOptions options = {});
  // That of the request's model, if its repository gives one.
  std::chrono::milliseconds IdleTime(const Inference& request,
                                     std::chrono::milliseconds otherwise) const;
  void CountRestart() const;
  // Hands the request to the open stream. Conclude follows.
  void Run(Inference& request);
  // Closes the stream, unless it has ended by itself.
  void EndStream(std::function<void(const Ending&)> then, bool with_checkpoint = false);
  // Both go on to the next event. Refuse is for errors that the stream layer has not counted.
  void Finish(Inference& request, const absl::Status& status);
  void Refuse(Inference& request, const absl::Status& error);

  // An end that succeeded, or a start that failed.
  static bool IsOver(const Inference& request, const absl::Status& status) {
    return status.ok() ? request.ends() : request.starts();
  }
  ProtocolHost& host() const { return host_; }
  const std::string& key() const { return key_; }
  bool open() const { return stream_ != nullptr; }
  // Of the last stream that was opened.
  const ServedModel& model() const { return *model_; }

 private:
  friend class SequenceTable;

  // A live sequence, while the start that would replace it runs.
  struct Displaced {
    std::shared_ptr<const ServedModel> model;
    std::string checkpoint;
  };

  void Handle(const Event& event);
  void Serve(Inference& request);
  void FailStart(Inference& request, const absl::Status& error);
  bool StreamHasEnded();

  ProtocolHost& host_;
  SequenceTable& table_;
  const std::string key_;
  // Calls of Next that have not been acted on.
  std::atomic<int> owed_turns_ = 0;

  // For whoever is handling an event.
  std::shared_ptr<const ServedModel> model_;
  std::shared_ptr<Stream> stream_;
  std::optional<Displaced> displaced_;
  // The digest of its start, if that has an id and is all that it has applied.
  std::string lone_start_;
  Gap gap_;

  // OnEnd may come at any time.
  std::mutex ending_mutex_;
  std::optional<Ending> ending_;
  std::function<void(const Ending&)> after_end_;

  // The table's, under its mutex.
  std::list<Event> events_;
  bool busy_ = false;
  CallId call_ = kUnary;
};

}  // namespace runnel::triton

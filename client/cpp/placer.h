// Keeps each stream on a server. A stream leaves one only once another has opened it.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>
#include <memory>
#include <string>

#include "client/cpp/notes.h"
#include "client/cpp/pool.h"
#include "client/cpp/session.h"

namespace runnel::client {

// Guarded by the router's mutex. Pass copies of the pointers that links hold, since these calls
// take sessions off links.
class Placer {
 public:
  using SessionPtr = std::shared_ptr<Session>;
  using End = std::function<void(const SessionPtr&, const absl::Status&)>;

  Placer(const ClientOptions& options, Pool& pool, Notes& notes, End end)
      : options_(options), pool_(pool), notes_(notes), end_(std::move(end)) {}

  // Finds a server for a stream that is new, or parked.
  void Admit(const SessionPtr& session);
  void Remove(const SessionPtr& session);
  // Takes the next step for each stream whose time has come. Returns when to call again.
  Clock::time_point StepSearches();
  // Offers others some streams of the servers that have more than their share.
  void Rebalance();

  void OnSilent(Link& link);
  void OnLinkDown(Link& link);
  // From a stream's home.
  void OnCheckpoint(Session& session);
  void OnNotice(const SessionPtr& session, const absl::Status& why);
  void OnClosed(const SessionPtr& session, const absl::Status& why);
  void OnLost(const SessionPtr& session, const absl::Status& why);
  // From where it has been offered.
  void OnOpened(const SessionPtr& session, const v1::Opened& opened);
  void OnRefused(Session& session, const v1::Closed& closed);

  int64_t resumes() const { return resumes_; }

 private:
  // The stream's search, which is new if it had none.
  Search& SearchOf(const SessionPtr& session);
  void StopSearch(const SessionPtr& session);
  void Step(const SessionPtr& session, Clock::time_point now);
  void StepWhileServed(const SessionPtr& session, Clock::time_point now);
  // With `fresh`, first asks the stream's home for a checkpoint.
  void Offer(const SessionPtr& session, const Choice& choice, bool fresh);
  void Refuse(Session& session, Refusal refusal);
  bool TriesAnotherConnection(Link& link, Session& session);
  void Adopt(Session& session, const v1::Model& model);
  void NoteMove(const Search& search, const Link& link, v1::OnUpdate update);

  const ClientOptions& options_;
  Pool& pool_;
  Notes& notes_;
  const End end_;
  absl::flat_hash_set<SessionPtr> searching_;
  // Streams tend to open in crowds, which can share one.
  struct {
    std::shared_ptr<const ModelDescription> known;
    std::shared_ptr<const Codec> codec;
  } last_adopted_;
  int64_t resumes_ = 0;
};

}  // namespace runnel::client

// The client's mutex and threads, which carry commands to servers and events to streams.
#pragma once

#include <absl/container/flat_hash_set.h>
#include <grpcpp/completion_queue.h>

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "client/cpp/notes.h"
#include "client/cpp/placer.h"
#include "client/cpp/pool.h"
#include "client/cpp/session.h"

namespace runnel::client {

// One mutex guards the router, its pool and every session. Hold Lock() for all other calls.
class Router {
 public:
  using Guard = std::unique_lock<std::mutex>;

  // Gives each address a moment to connect, so that the first streams are spread.
  Router(ClientOptions options, const std::vector<Address>& addresses);
  ~Router();

  Guard Lock() { return Guard(mutex_); }
  // Finds a server for a new session.
  void Admit(const std::shared_ptr<Session>& session);
  // Sends what the session's journal has gained.
  void Push(const std::shared_ptr<Session>& session);
  void End(const std::shared_ptr<Session>& session, const absl::Status& status);

  // Between the two, Push leaves the writing to Release.
  void Hold() { ++holds_; }
  void Release();

  // Does not wait on the router's own thread, which is the one that would end the wait.
  template <class Done>
  void Await(Guard& guard, Session& session, Done done) {
    if (done() || std::this_thread::get_id() == event_thread_.get_id()) return;
    Flush();
    session.changed.wait(guard, done);
  }

  // Notes what Describe has told the user, for streams that are opened with the same words.
  using ModelName = std::pair<std::string, std::optional<int64_t>>;
  void OnDescribed(const ModelName& name, const ModelDescription& model);
  std::shared_ptr<const ModelDescription> described(const ModelName& name) const;

  int64_t resumes() const { return placer_.resumes(); }

 private:
  struct Callback {
    std::shared_ptr<Session> session;
    absl::StatusOr<Result> answer;
  };

  void RunEvents();
  void RunResolver();
  void RunCallbacks(Guard& guard);
  void Maintain();
  // Answers the chunks whose time is up.
  void Expire(Clock::time_point now);
  void WriteNotes(Guard& guard);
  void Flush();

  void OnComplete(const Link::Tag& tag, bool ok);
  void OnOfferEvent(const std::shared_ptr<Session>& session, const v1::Event& event);
  // Fails if the stream cannot go on where it is.
  absl::Status OnEvent(const std::shared_ptr<Session>& session, v1::Event& event);
  // The answer to the stream's oldest chunk.
  void Deliver(const std::shared_ptr<Session>& session, absl::StatusOr<Result> answer);
  void Hand(const std::shared_ptr<Session>& session, absl::StatusOr<Result> answer);

  const ClientOptions options_;
  grpc::CompletionQueue queue_;
  std::mutex mutex_;
  std::condition_variable pool_changed_;
  LinkHost host_ = {options_, queue_};
  Pool pool_;
  Notes notes_;
  Placer placer_;
  std::map<ModelName, std::shared_ptr<const ModelDescription>> described_;
  // The streams with a chunk timeout.
  absl::flat_hash_set<std::shared_ptr<Session>> timed_;
  std::vector<Callback> callbacks_;
  Clock::time_point maintain_at_;
  Clock::time_point rest_until_;
  Clock::time_point watch_at_;
  Clock::time_point expire_at_;
  Clock::time_point rebalance_at_;
  Clock::time_point write_notes_at_;
  int holds_ = 0;
  bool stopping_ = false;
  std::thread event_thread_;
  std::thread resolver_thread_;
};

}  // namespace runnel::client

#include "client/cpp/unary_caller.h"

#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>

#include <deque>
#include <thread>

#include "client/cpp/backoff.h"
#include "runnel/v1/runnel.grpc.pb.h"

namespace runnel::client {
namespace {

// How long a server has to itself, before the next is asked as well.
constexpr auto kHeadStart = std::chrono::milliseconds(200);

bool MayYetSucceed(const absl::Status& status) {
  return IsTransient(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace

// One request, under way to several servers.
class UnaryCaller::Race {
 public:
  Race(const ClientOptions& options, const std::string& method, const Message& request,
       Message& response)
      : options_(options),
        path_("/runnel.v1.RunnelService/" + method),
        request_(request),
        response_(response) {}

  ~Race() {
    for (Attempt& attempt : attempts_) attempt.context.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  absl::Status Enter(const Server& server) {
    Attempt& attempt = attempts_.emplace_back();
    attempt.server = server;
    attempt.response.reset(response_.New());
    attempt.context.set_deadline(std::chrono::system_clock::now() + options_.connect_timeout);
    if (absl::Status status = Authorize(options_, attempt.context); !status.ok()) return status;
    attempt.call = grpc::TemplatedGenericStub<Message, Message>(server.channel)
                       .PrepareUnaryCall(&attempt.context, path_, request_, &queue_);
    attempt.call->StartCall();
    attempt.call->Finish(attempt.response.get(), &attempt.status, &attempt);
    ++unanswered_;
    return absl::OkStatus();
  }

  // Waits for one more server. False if none is left to answer, or none does in time.
  bool Await(std::chrono::milliseconds patience) {
    void* tag = nullptr;
    bool ok = false;
    const auto deadline = std::chrono::system_clock::now() + patience;
    if (unanswered_ == 0 || queue_.AsyncNext(&tag, &ok, deadline) != queue_.GOT_EVENT) return false;
    --unanswered_;
    const Attempt& attempt = *static_cast<Attempt*>(tag);
    if (attempt.status.ok()) {
      response_.CopyFrom(*attempt.response);
      winner_ = attempt.server;
    } else if (!refused()) {
      error_ = FromGrpc(attempt.status, attempt.server.address);
    }
    return true;
  }

  const std::optional<Server>& winner() const { return winner_; }
  bool refused() const { return !MayYetSucceed(error_); }
  const absl::Status& error() const { return error_; }

 private:
  struct Attempt {
    Server server;
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncResponseReader<Message>> call;
    std::unique_ptr<Message> response;
    grpc::Status status;
  };

  const ClientOptions& options_;
  const std::string path_;
  const Message& request_;
  Message& response_;
  grpc::CompletionQueue queue_;
  std::deque<Attempt> attempts_;
  int unanswered_ = 0;
  std::optional<Server> winner_;
  absl::Status error_ = absl::UnavailableError("no server has answered");
};

absl::Status UnaryCaller::Call(const std::string& method, const Message& request,
                               Message& response) {
  const Clock::time_point deadline = Clock::now() + options_.connect_timeout;
  for (Backoff backoff;;) {
    absl::Status status = CallAny(method, request, response);
    const Clock::time_point retry_at = Clock::now() + backoff.Next();
    if (!MayYetSucceed(status) || retry_at >= deadline) return status;
    std::this_thread::sleep_until(retry_at);
  }
}

// In a rollout, one replica may have a model or a token that another lacks.
absl::Status UnaryCaller::CallAny(const std::string& method, const Message& request,
                                  Message& response) {
  Race race(options_, method, request, response);
  std::unique_lock lock(mutex_);
  const std::optional<Server> last = last_;
  lock.unlock();
  if (last && race.Enter(*last).ok() && race.Await(kHeadStart) && race.winner()) {
    return absl::OkStatus();
  }
  const absl::StatusOr<std::vector<Address>> addresses = Resolve(options_.addresses);
  if (!addresses.ok()) return addresses.status();
  for (const Address& address : *addresses) {
    const auto channel = Dial(address, options_);
    if (!channel.ok()) return channel.status();
    if (absl::Status status = race.Enter({address, *channel}); !status.ok()) return status;
    if (race.Await(kHeadStart) && race.winner()) break;
  }
  // Once one has refused, a server that stays silent is not waited for.
  while (!race.winner() &&
         race.Await(race.refused() ? options_.silence_timeout : options_.connect_timeout)) {
  }
  lock.lock();
  last_ = race.winner();
  return race.winner() ? absl::OkStatus() : race.error();
}

}  // namespace runnel::client

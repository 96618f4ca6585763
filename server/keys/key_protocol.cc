#include "server/keys/key_protocol.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "pipeline/label.h"
#include "runnel/v1/runnel.grpc.pb.h"
#include "server/keys/key_service.h"
#include "server/keys/key_workers.h"
#include "server/rpc/unary_call.h"
#include "server/thread_cpu_time.h"

namespace runnel {
namespace {

// A thread waits for Redis half of its time, and one long request must not hold up all others.
constexpr int kKeyThreadsForWorker = 2;
constexpr int kLeastKeyThreads = 4;

absl::Status FirstFailureIn(const google::protobuf::Message& /*response*/) {
  return absl::OkStatus();
}

absl::Status FirstFailureIn(const v1::SendEventsResponse& response) {
  if (response.failures().empty()) return absl::OkStatus();
  const v1::Failure& first = response.failures(0);
  return {static_cast<absl::StatusCode>(first.code()),
          absl::StrCat(response.failures_size(), " of ", response.outcomes_size(),
                       " events failed, the first with ", first.message())};
}

template <typename In, typename Out>
class KeyCall final : public UnaryCall<In, Out> {
 public:
  KeyCall(ProtocolHost& host, KeyService* service, KeyWorkers* workers)
      : UnaryCall<In, Out>(host), service_(*service), workers_(*workers) {}

 private:
  void OnRequest(const In& request) override {
    if (const absl::Status refusal = Refusal(); !refusal.ok()) return Answer(request, refusal);
    workers_.Add([this, self = this->shared_from_this(), &request,
                  read_at = Clock::now()](auto& runner) {
      const std::chrono::nanoseconds before = ThreadCpuTime();
      const absl::Status status =
          this->done() ? absl::CancelledError()
                       : service_.Serve(request, {this->caller(), this->done(), runner, read_at},
                                        *this->response());
      this->host().scheduler.statistics().keyed_nanoseconds += (ThreadCpuTime() - before).count();
      const auto lock = this->Lock();
      Answer(request, status);
    });
  }

  void Answer(const In& request, const absl::Status& status) {
    if (const absl::Status error = status.ok() ? FirstFailureIn(*this->response()) : status;
        !error.ok()) {
      this->host().scheduler.incidents().Add(
          IncidentKind::kFailedRequest,
          {request.model(), LabelOf(this->Header("traceparent")), this->caller()}, error);
    }
    this->Reply(status);
  }

  absl::Status Refusal() {
    if (this->host().draining) {
      return ServerDraining();
    }
    Scheduler& scheduler = this->host().scheduler;
    const int64_t limit = scheduler.limits().queued_bytes;
    if (scheduler.statistics().queued_bytes - this->queued_bytes() < limit) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat(
        "the server has its limit of ", limit, " bytes queued; call another, or after a pause"));
  }

  KeyService& service_;
  KeyWorkers& workers_;
};

class KeyServiceProtocol final : public Protocol {
 public:
  KeyServiceProtocol(ProtocolHost& host, RecordStore* store, std::chrono::milliseconds expiry)
      : host_(host),
        keys_(host, store, expiry),
        workers_(std::max(kKeyThreadsForWorker * host.workers, kLeastKeyThreads)) {}

  grpc::Service* service() override { return &service_; }

  void Start() override {
    Accept<v1::SendEventsRequest, v1::SendEventsResponse, 0>();
    Accept<v1::GetKeysRequest, v1::GetKeysResponse, 1>();
    Accept<v1::SetKeysRequest, v1::SetKeysResponse, 2>();
    Accept<v1::DeleteKeysRequest, v1::DeleteKeysResponse, 3>();
    Accept<v1::ListKeysRequest, v1::ListKeysResponse, 4>();
  }

 private:
  using RawService = WithAllUnaryCalls<v1::KeyService>;

  template <typename In, typename Out, int kMethod>
  void Accept() {
    GrpcCall::Accept<KeyCall<In, Out>>(host_, service_, &RawService::RequestUnary<kMethod>, &keys_,
                                       &workers_);
  }

  ProtocolHost& host_;
  RawService service_;
  KeyService keys_;
  KeyWorkers workers_;
};

}  // namespace

ProtocolFactory KeyProtocol(RecordStore* store, std::chrono::milliseconds expiry) {
  return
      [=](ProtocolHost& host) { return std::make_unique<KeyServiceProtocol>(host, store, expiry); };
}

}  // namespace runnel

// Any bytes, read as each request of the keyed call: every event gets one outcome, and none that
// has an offset is applied twice.
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "server/keys/key_service.h"
#include "server/rpc/call.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/served_models.h"

namespace runnel {
namespace {

constexpr const char* kEventSeeds[] = {
    R"(model: "s" keys: ["a", "b", "a"] offsets: [1, 1, 2]
       blocks { events: 3 tensors { name: "x" type: DATA_TYPE_FLOAT32 shape: [1, 2]
                                    data: "123456781234567812345678" } })",
    R"(model: "g" version: 1 keys: ["a", "a"]
       blocks { events: 1 tensors { type: DATA_TYPE_FLOAT32 shape: [1, 1, 4] data: "1234123412341234" } }
       blocks { events: 1 tensors { type: DATA_TYPE_FLOAT32 shape: [1, 1, 4] data: "4321432143214321" } })",
    R"(model: "a" keys: ["a", "b"] offsets: [-1, 7] sample_rate: 8
       blocks { events: 2 encoding: ENCODING_PCM16
                tensors { type: DATA_TYPE_INT16 shape: [3] data: "123456123456" } })",
    R"(model: "p" keys: "a"
       blocks { events: 1 encoding: ENCODING_MULAW
                tensors { type: DATA_TYPE_UINT8 shape: [12] data: "123456123456" } })"};
constexpr const char* kStateSeeds[] = {
    R"(model: "s" states { key: "a" offset: 3
                           state { name: "state_in" type: DATA_TYPE_FLOAT32 shape: [1] data: "1234" } })"};

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = Serialized<v1::SendEventsRequest>(kEventSeeds);
  std::ranges::move(Serialized<v1::SetKeysRequest>(kStateSeeds), std::back_inserter(seeds));
  for (const auto& model : FuzzedCatalog().List()) {
    v1::SetKeysRequest request;
    request.set_model(model->name);
    request.add_states()->set_key("a");
    request.mutable_states(0)->set_checkpoint(FirstCheckpoint(*model));
    seeds.push_back(request.SerializeAsString());
  }
  return seeds;
}

bool IsApplied(int outcome) { return outcome != v1::OUTCOME_LATE && outcome != v1::OUTCOME_FAILED; }

void CheckOutcomes(const v1::SendEventsRequest& request, const v1::SendEventsResponse& response) {
  const auto& outcomes = response.outcomes();
  if (outcomes.size() != request.keys_size() ||
      std::count_if(outcomes.begin(), outcomes.end(), IsApplied) != response.positions_size() ||
      std::count(outcomes.begin(), outcomes.end(), v1::OUTCOME_FAILED) !=
          response.failures_size()) {
    std::abort();
  }
}

// A service with no keys yet.
class FuzzedService {
 public:
  template <typename Request, typename Response>
  bool Serve(const Request& request, Response& response) {
    return service_.Serve(request, {caller_, abandoned_, runner_, Clock::now()}, response).ok();
  }

  template <typename Request, typename Response>
  void ServeAs(const std::string& bytes) {
    Request request;
    Response response;
    if (request.ParseFromString(bytes)) Serve(request, response);
  }

 private:
  static grpc::ServerCompletionQueue& UnusedQueue() {
    static const auto kQueue = grpc::ServerBuilder().AddCompletionQueue().release();
    return *kQueue;
  }

  const std::string caller_ = "caller";
  const std::atomic<bool> abandoned_ = false;
  CallRegistry calls_;
  Scheduler scheduler_;
  ProtocolHost host_{FuzzedCatalog(), scheduler_, UnusedQueue(), calls_};
  KeyService service_{host_, nullptr, {}};
  std::optional<EventRunner> runner_;
};

void SendTwice(const v1::SendEventsRequest& request, FuzzedService& service) {
  v1::SendEventsResponse first;
  v1::SendEventsResponse second;
  if (!service.Serve(request, first) || !service.Serve(request, second)) return;
  CheckOutcomes(request, first);
  CheckOutcomes(request, second);
  for (int i = 0; i < request.keys_size() && !request.offsets().empty(); ++i) {
    if (IsApplied(first.outcomes(i)) && IsApplied(second.outcomes(i))) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  return WriteSeeds(*argc, *argv, Seeds());
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(data, data + size);
  FuzzedService service;
  service.ServeAs<v1::SetKeysRequest, v1::SetKeysResponse>(bytes);
  if (v1::SendEventsRequest request; request.ParseFromString(bytes)) SendTwice(request, service);
  // Its model and keys are in the same fields as those, so this reads what was just written.
  service.ServeAs<v1::GetKeysRequest, v1::GetKeysResponse>(bytes);
  service.ServeAs<v1::ListKeysRequest, v1::ListKeysResponse>(bytes);
  service.ServeAs<v1::DeleteKeysRequest, v1::DeleteKeysResponse>(bytes);
  return 0;
}

}  // namespace runnel

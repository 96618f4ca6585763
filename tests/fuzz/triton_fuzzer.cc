// Any request of Triton's protocol is answered once, on either kind of call, and leaves no stream
// that a drain cannot end.
#include <grpcpp/server_builder.h>

#include <cstdlib>

#include "inference/inference.pb.h"
#include "server/rpc/call.h"
#include "server/triton/sequence_table.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/served_models.h"

namespace runnel::triton {
namespace {

constexpr const char* kSeeds[] = {
    R"(model_name: "s" id: "1" outputs { name: "total" }
       inputs { name: "x" datatype: "FP32" shape: [1, 2] } raw_input_contents: "12345678"
       parameters { key: "sequence_id" value { int64_param: 7 } }
       parameters { key: "sequence_start" value { bool_param: true } })",
    R"(model_name: "g" model_version: "1"
       inputs { name: "x" datatype: "FP32" shape: [1, 1, 4] contents { fp32_contents: [1, 2, 3, 4] } })",
    R"(model_name: "a"
       inputs { name: "x" datatype: "INT16" shape: [3] contents { int_contents: [1, 2, 3] } }
       parameters { key: "sequence_id" value { string_param: "seven" } }
       parameters { key: "sequence_start" value { bool_param: true } }
       parameters { key: "sequence_end" value { bool_param: true } }
       parameters { key: "sample_rate" value { int64_param: 8 } })",
    R"(model_name: "b"
       inputs { name: "x" datatype: "FP32" shape: [2, 1] } raw_input_contents: "12345678")"};

struct Counted final : Inference {
  using Inference::Inference;
  void Finish(const absl::Status& /*status*/) override { ++answers; }

  int answers = 0;
};

void Send(const inference::ModelInferRequest& message, const Catalog& catalog) {
  static const auto kUnusedQueue = grpc::ServerBuilder().AddCompletionQueue().release();
  CallRegistry calls;
  Scheduler scheduler;
  Worker worker(scheduler);
  ProtocolHost host{catalog, scheduler, *kUnusedQueue, calls};
  SequenceTable sequences(host, nullptr);
  const auto finish = [&](const std::function<void()>& work) {
    if (work) work();
    while (worker.RunBatch()) {
    }
  };
  for (const CallId call : {kUnary, sequences.NewCall()}) {
    inference::ModelInferResponse response;
    Counted request(message, response, {call});
    finish(sequences.Admit(request, "caller"));
    if (request.answers != 1) std::abort();
  }
  finish([&] { scheduler.Drain(); });
  finish([&] { scheduler.EndDrain(); });
  if (scheduler.statistics().streams_open != 0) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  return WriteSeeds(*argc, *argv, Serialized<inference::ModelInferRequest>(kSeeds));
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  inference::ModelInferRequest message;
  if (message.ParseFromArray(data, static_cast<int>(size))) Send(message, FuzzedCatalog());
  return 0;
}

}  // namespace runnel::triton

// Any StreamRequest gets one answer for each command, and leaves a stream that can be resumed.
#include <grpcpp/server_builder.h>

#include <cstdlib>
#include <deque>

#include "pipeline/checkpoint.h"
#include "server/native/wire.h"
#include "server/rpc/call.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/served_models.h"

namespace runnel {
namespace {

constexpr const char* kSeeds[] = {
    R"(commands { open { model: "s" version: 1 checkpoint_interval: 2
         initial_state { name: "state_in" type: DATA_TYPE_FLOAT32 shape: 1 data: "1234" } } }
       commands { chunk { inputs { type: DATA_TYPE_FLOAT32 shape: [1, 2] data: "12345678" } } }
       commands { skip { sequence: 1 } }
       commands { reset { sequence: 2 } })",
    R"(commands { open { model: "g" seed: 3 } }
       commands { chunk { inputs { name: "x" type: DATA_TYPE_FLOAT32 shape: [1, 1, 4]
                                   data: "1234567812345678" } } })",
    R"(commands { open { model: "a" sample_rate: 8 channels: 1 } }
       commands { chunk { encoding: ENCODING_PCM16
                          inputs { type: DATA_TYPE_INT16 shape: 5 data: "1234567890" } } }
       commands { close { pad: true checkpoint: true } })",
    R"(commands { open { model: "r" } }
       commands { chunk { encoding: ENCODING_MULAW
                          inputs { type: DATA_TYPE_UINT8 shape: [3, 2] data: "123456" } } })"};

struct Checker : StreamListener {
  void OnAnswer(Request& /*request*/, const Answer& answer) override {
    --unanswered;
    v1::Result result;
    WriteResult(model->info(), answer, result);
  }
  void OnEnd(const Ending& ending) override {
    const bool replaying = ending.next_sequence < replay_until;
    if (unanswered != 0 || ReadCheckpoint(*model, ending.checkpoint).ok() == replaying)
      std::abort();
  }

  std::shared_ptr<const ServedModel> model;
  int unanswered = 0;
  // After an update, there is no checkpoint before this number.
  uint64_t replay_until = 0;
};

void Read(const v1::Command& command, Request& request) {
  if (command.has_chunk()) return ReadRequest(command.chunk(), request);
  if (command.has_skip()) return ReadRequest(command.skip(), request);
  if (command.has_reset()) return ReadRequest(command.reset(), request);
  if (command.has_close()) return ReadRequest(command.close(), request);
  ReadRequest(command.take_checkpoint(), request);
}

void Run(const v1::Open& open, const v1::StreamRequest& message, const Catalog& catalog) {
  static Scheduler scheduler;
  static Worker worker(scheduler);
  const auto checker = std::make_shared<Checker>();
  static const auto kUnusedQueue = grpc::ServerBuilder().AddCompletionQueue().release();
  CallRegistry calls;
  ProtocolHost host{catalog, scheduler, *kUnusedQueue, calls};
  const OpenedStream opened = OpenStream(open, host, "", checker);
  if (!opened.refusal.ok()) return;
  checker->model = opened.model;
  if (opened.update) checker->replay_until = open.resume().next_answer();
  std::deque<Request> requests;
  for (const v1::Command& command : message.commands()) {
    Read(command, requests.emplace_back());
    checker->unanswered += scheduler.Submit(*opened.stream, requests.back()) ? 1 : 0;
  }
  scheduler.Close(*opened.stream, /*with_checkpoint=*/true);
  while (worker.RunBatch()) {
  }
  if (scheduler.statistics().streams_open != 0) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  std::vector<std::string> seeds = Serialized<v1::StreamRequest>(kSeeds);
  for (const auto& model : FuzzedCatalog().List()) {
    v1::StreamRequest resume;
    v1::Open& open = *resume.add_commands()->mutable_open();
    open.set_checkpoint(FirstCheckpoint(*model));
    seeds.push_back(resume.SerializeAsString());
    Origin retrained = model->origin;
    retrained.weights = "other";
    open.mutable_resume()->set_accept(v1::ACCEPT_UPDATE);
    open.mutable_resume()->set_origin(WriteOrigin(retrained));
    open.mutable_resume()->set_next_answer(1);
    // Joined messages merge, so the commands of each first seed follow the update.
    for (const std::string& commands : Serialized<v1::StreamRequest>(kSeeds)) {
      seeds.push_back(resume.SerializeAsString() + commands);
    }
  }
  return WriteSeeds(*argc, *argv, seeds);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Catalog& catalog = FuzzedCatalog();
  v1::StreamRequest message;
  if (!message.ParseFromArray(data, static_cast<int>(size)) || message.commands().empty()) return 0;
  // Each model gets the commands, as does whichever the message opens.
  v1::Open open = message.commands(0).open();
  Run(open, message, catalog);
  for (const auto& model : catalog.List()) {
    open.set_model(model->name);
    Run(open, message, catalog);
  }
  return 0;
}

}  // namespace runnel

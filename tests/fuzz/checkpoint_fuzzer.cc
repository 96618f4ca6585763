// Any checkpoint is refused, or opens as a stream that runs and writes one of the same size.
#include <xxhash.h>

#include <cstdlib>
#include <string>

#include "pipeline/checkpoint.h"
#include "server/scheduling/scheduler.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/served_models.h"

namespace runnel {
namespace {

struct Ignorer : StreamListener {
  void OnAnswer(Request& /*request*/, const Answer& /*answer*/) override {}
};

// A fuzzer would never get past the checksum by itself.
std::string Resealed(std::string_view input) {
  std::string body(input.substr(0, input.size() - std::min(input.size(), sizeof(uint64_t))));
  const uint64_t checksum = XXH64(body.data(), body.size(), 0);
  return body.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

void Check(const std::shared_ptr<const ServedModel>& model, std::string_view checkpoint) {
  const auto memory = ReadCheckpoint(*model, checkpoint);
  if (!memory.ok()) return;
  // A pipeline's exact numbers take half the room when they are small.
  const size_t size = WriteCheckpoint(*model, *memory).size();
  if (size != checkpoint.size() && (!model->is_pipeline() || size > checkpoint.size()))
    std::abort();

  static Scheduler scheduler;
  static Worker worker(scheduler);
  const auto stream =
      scheduler.Open(model, {.checkpoint = checkpoint}, std::make_shared<Ignorer>()).value();
  Request pad{.action = Action::kPad};
  scheduler.Submit(*stream, pad);
  scheduler.Close(*stream);
  while (worker.RunBatch()) {
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  std::vector<std::string> seeds;
  for (const auto& model : FuzzedCatalog().List()) {
    seeds.push_back(FirstCheckpoint(*model));
    if (Resealed(seeds.back()) != seeds.back()) std::abort();
  }
  return WriteSeeds(*argc, *argv, seeds);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (CheckpointFingerprint(input).size() > size) std::abort();
  for (const auto& model : FuzzedCatalog().List()) {
    Check(model, input);
    Check(model, Resealed(input));
  }
  return 0;
}

}  // namespace runnel

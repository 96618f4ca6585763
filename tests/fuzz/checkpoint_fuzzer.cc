// Any checkpoint is refused, or opens as a stream that runs and writes one of the same size.
#include <xxhash.h>

#include <cstdlib>
#include <string>

#include "server/streams/checkpoint.h"
#include "server/streams/scheduler.h"
#include "tests/fuzz/served_models.h"

namespace runnel {
namespace {

struct Ignorer : StreamListener {
  void OnAnswer(Request& /*request*/, const Answer& /*answer*/) override {}
};

// The input is laid over a good checkpoint, which is then sealed again: a fuzzer would never get
// past the fingerprint and the checksum by itself.
std::string Overlay(std::string checkpoint, std::string_view input) {
  checkpoint.resize(input.size());
  for (size_t i = 0; i < input.size(); ++i) checkpoint[i] ^= input[i];
  const uint64_t checksum = XXH64(checkpoint.data(), checkpoint.size(), 0);
  return checkpoint.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

void Check(const std::shared_ptr<const ServedModel>& model, std::string_view checkpoint) {
  const auto memory = ReadCheckpoint(*model, checkpoint);
  if (!memory.ok()) return;
  if (WriteCheckpoint(*model, *memory).size() != checkpoint.size()) std::abort();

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

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Catalog::Models kModels = FuzzedModels();
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (CheckpointFingerprint(input).size() > size) std::abort();
  for (const auto& model : kModels) {
    Check(model, input);
    Check(model, Overlay(WriteCheckpoint(*model, NewMemory(*model, 0, {}).value()), input));
  }
  return 0;
}

}  // namespace runnel

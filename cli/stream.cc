// `runnel stream`: sends files to a service, and resumes when a server goes.
#include <iostream>

#include "cli/command.h"
#include "cli/common/remote_model.h"
#include "cli/drivers/remote_run.h"
#include "cli/inputs/input_files.h"
#include "cli/outputs/output_files.h"

namespace runnel {
namespace {

class StreamCommand : public Command {
 public:
  std::vector<Flag> Flags() override {
    return Join({remote_.Flags(),
                 inputs_.Flags(),
                 outputs_.Flags(),
                 {{"--rate", "N", "Chunks a second for each stream (default: flat out)",
                   SetPositive(rate_)},
                  {"--seed", "N", "For random numbers; stream i has N + i (default: new ones)",
                   SetSeed(remote_.stream.seed)}}});
  }

  absl::Status Run() override {
    if (absl::Status status = inputs_.Load(); !status.ok()) return status;
    const absl::StatusOr<client::Client> client = client::Client::Connect(remote_.Logged("stream"));
    if (!client.ok()) return client.status();
    auto model = client->Describe(remote_.stream.model, remote_.stream.version);
    if (!model.ok()) return model.status();
    const absl::StatusOr<Recording> recording = inputs_.Open(*model);
    if (!recording.ok()) return recording.status();
    const FeedFacts& facts = recording->facts();
    // All streams start on one version, whatever is rolled out meanwhile.
    remote_.stream.keep_version = remote_.stream.version.has_value();
    remote_.stream.version = model->version;
    RemoteRun run(*client, *recording, rate_);
    absl::Status status = run.Open(remote_.stream);
    if (status.ok() && !outputs_.prints()) status = run.FixOutputs(*model);
    if (!status.ok()) return status;
    auto sinks = outputs_.Open(*model, facts, /*prompt=*/true);
    if (!sinks.ok()) return sinks.status();

    Results results(*model, facts.streams, *std::move(sinks));
    {
      Progress progress("chunks", facts.chunks_of_all_streams(), outputs_.prints());
      run.Run(results, progress);
    }
    std::cerr << recording->Notes();
    if (const int64_t resumes = client->resumes(); resumes > 0) {
      std::cerr << "runnel stream: streams were resumed " << resumes << " times\n";
    }
    return results.Finish();
  }

 private:
  RemoteModel remote_;
  InputFiles inputs_;
  OutputFiles outputs_;
  double rate_ = 0;
};

}  // namespace

std::unique_ptr<Command> NewStreamCommand() { return std::make_unique<StreamCommand>(); }

}  // namespace runnel

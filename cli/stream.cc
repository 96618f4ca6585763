// `runnel stream`: sends files to a service, and resumes when a server goes.
#include <iostream>

#include "cli/command.h"
#include "cli/common/remote_model.h"
#include "cli/drivers/remote_run.h"
#include "cli/inputs/input_files.h"
#include "cli/outputs/output_files.h"

namespace runnel {
namespace {

// A server's results are printed as they come.
constexpr bool kPrompt = true;

class StreamCommand : public Command {
 public:
  std::vector<Flag> Flags() override {
    return Join(
        {remote_.Flags(),
         inputs_.Flags(),
         outputs_.Flags(),
         {{"--rate", "N", "Chunks a second for each stream (default: flat out)",
           SetPositive(plan_.rate)},
          {"--streams", "N", "Files of a folder to send at once (default 64)",
           SetPositive(plan_.files)},
          {"--seed", "N", "For random numbers; stream i has N + i (default: new ones)",
           SetSeed(remote_.stream.seed)},
          {"--label", "TEXT", "Names the streams in the server's log and in `runnel streams`",
           SetLabel(remote_.stream.label)}}});
  }

  absl::Status Run() override {
    if (absl::Status status = inputs_.Load(); !status.ok()) return status;
    const absl::StatusOr<client::Client> client = client::Client::Connect(remote_.Logged("stream"));
    if (!client.ok()) return client.status();
    auto model = client->Describe(remote_.stream.model, remote_.stream.version);
    if (!model.ok()) return model.status();
    // All streams start on one version, whatever is rolled out meanwhile.
    remote_.stream.keep_version = remote_.stream.version.has_value();
    remote_.stream.version = model->version;
    if (plan_.rate > 0) inputs_.set_piece_seconds(1 / plan_.rate);
    plan_.to_files = !outputs_.prints();
    Jobs jobs(
        inputs_, *std::move(model),
        {.command = "stream",
         .open_sinks = [this](const auto&... facts) { return outputs_.Open(facts..., kPrompt); },
         .prints = outputs_.prints()});
    absl::Status status = RunRemotely(*client, remote_.stream, jobs, plan_);
    status.Update(jobs.Finish());
    if (const int64_t resumes = client->resumes(); resumes > 0) {
      std::cerr << "runnel stream: streams were resumed " << resumes << " times\n";
    }
    return status;
  }

 private:
  RemoteModel remote_;
  InputFiles inputs_;
  OutputFiles outputs_;
  RemotePlan plan_;
};

}  // namespace

std::unique_ptr<Command> NewStreamCommand() { return std::make_unique<StreamCommand>(); }

}  // namespace runnel

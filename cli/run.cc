// `runnel run`: takes files through a model, with no server.
#include <iostream>
#include <optional>

#include "cli/command.h"
#include "cli/common/local_model.h"
#include "cli/drivers/local_run.h"
#include "cli/keyed/keyed_run.h"
#include "cli/outputs/output_files.h"
#include "server/cpu_count.h"

namespace runnel {
namespace {

class RunCommand : public Command {
 public:
  std::vector<Flag> Flags() override {
    return Join(
        {model_.Flags(),
         inputs_.Flags(),
         outputs_.Flags(),
         keyed_.Flags(),
         {{"--threads", "N", "Default: one for each CPU", SetPositive(threads_)},
          {"--seed", "N", "For random numbers; stream i has N + i (default 0)", SetSeed(seed_)}}});
  }

  absl::Status Run() override {
    absl::Status status = keyed_.wanted() ? keyed_.CheckFlags(inputs_, outputs_) : inputs_.Load();
    if (!status.ok()) return status;
    const auto model = keyed_.wanted() ? model_.Load(model_.settings())
                                       : model_.LoadFor(inputs_, model_.settings());
    if (!model.ok()) return model.status();
    if (const std::string why = WhyNotNarrowed(**model, model_.settings().model.precision);
        !why.empty()) {
      std::cerr << "runnel: the model runs in float32, whatever --precision says: " << why << "\n";
    }
    if (keyed_.wanted()) return keyed_.Run(**model, inputs_, outputs_, seed_.value_or(0));
    Jobs jobs(inputs_, WithBatchOfOne(**model),
              {.command = "run",
               .open_sinks =
                   [this](const auto&... facts) { return outputs_.Open(facts..., inputs_.live()); },
               .prints = outputs_.prints()});
    RunLocally(*model, jobs, seed_.value_or(0), threads_ != 0 ? threads_ : UsableCpus());
    return jobs.Finish();
  }

 private:
  LocalModel model_;
  InputFiles inputs_;
  OutputFiles outputs_;
  KeyedRun keyed_;
  int threads_ = 0;
  std::optional<uint64_t> seed_;
};

}  // namespace

std::unique_ptr<Command> NewRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace runnel

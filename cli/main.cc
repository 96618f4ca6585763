// The `runnel` command: parses the command line and runs one subcommand.
#include <absl/synchronization/mutex.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/command.h"
#include "config/wording.h"

namespace runnel {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

struct Subcommand {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;
};

std::vector<Subcommand> Subcommands() {
  std::vector<Subcommand> all;
  all.push_back({"serve", "Serve models over gRPC and HTTP", NewServeCommand()});
  all.push_back({"inspect", "Show what a model takes, returns and carries", NewInspectCommand()});
  all.push_back({"run", "Take files through a model, with no server", NewRunCommand()});
  all.push_back({"stream", "Send files or live audio to a service", NewStreamCommand()});
  all.push_back({"streams", "List the streams that are open on a service", NewStreamsCommand()});
  all.push_back({"load", "Measure a service's throughput and latency", NewLoadCommand()});
  all.push_back(
      {"recipe", "List the built-in pipelines, or print one to edit", NewRecipeCommand()});
  all.push_back({"compare", "Measure what bf16 and int8 do to a model", NewCompareCommand()});
  return all;
}

void Declare(const Flag& flag, CLI::App& app) {
  const bool positional = !flag.name.starts_with('-');
  CLI::Option* option = positional || !flag.value_name.empty()
                            ? app.add_option(flag.name)->type_name(flag.value_name)
                            : app.add_flag(flag.name)->disable_flag_override();
  option->description(flag.help)->required(flag.required);
  // Given twice, an option that holds one value keeps the later.
  if (flag.repeatable || !positional) option->take_all();
  // An option takes one value each time, so that it never swallows the next argument.
  if (flag.repeatable && positional) option->expected(0, -1)->allow_extra_args();
  option->each([flag](const std::string& text) {
    const absl::Status status = flag.set(text);
    if (!status.ok()) throw CLI::ValidationError(std::string(status.message()));
  });
}

// Each connection takes a file descriptor, and the usual soft limit is 1,024.
void AllowManyConnections() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

int Main(int argc, char** argv) {
  // Debian's Abseil keeps this debugging aid on, and every lock in gRPC pays for it.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  AllowManyConnections();
  const WordingScope wording(AsFlags);
  CLI::App app("Serves recurrent ONNX models to many live streams.", "runnel");
  app.set_version_flag("--version", "runnel " RUNNEL_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);
  const std::vector<Subcommand> subcommands = Subcommands();
  for (const Subcommand& subcommand : subcommands) {
    CLI::App* parser = app.add_subcommand(subcommand.name, subcommand.summary);
    // Declaring the flags of all would slow every start.
    parser->preparse_callback([parser, &subcommand](size_t) {
      for (const Flag& flag : subcommand.command->Flags()) Declare(flag, *parser);
    });
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }

  for (const Subcommand& subcommand : subcommands) {
    if (!app.got_subcommand(subcommand.name)) continue;
    absl::Status status = subcommand.command->Run();
    if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
    if (status.ok()) return 0;
    std::cerr << "runnel " << subcommand.name << ": " << status.message() << "\n";
    return IsUsageError(status) ? kWrongUsage : kFailed;
  }
  std::cerr << app.help();
  return kWrongUsage;
}

}  // namespace
}  // namespace runnel

int main(int argc, char** argv) { return runnel::Main(argc, argv); }

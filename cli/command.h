// What a subcommand of `runnel` declares: its flags and its work.
#pragma once

#include <absl/status/status.h>

#include <memory>
#include <vector>

#include "cli/flags/flag.h"
#include "cli/flags/usage_error.h"

namespace runnel {

class Command {
 public:
  virtual ~Command() = default;

  // The flags write into this object, which must outlive them.
  virtual std::vector<Flag> Flags() = 0;
  // Called once the flags are set. An error goes to standard error, and the exit status is 1.
  virtual absl::Status Run() = 0;
};

// One for each file of the same name.
std::unique_ptr<Command> NewCompareCommand();
std::unique_ptr<Command> NewInspectCommand();
std::unique_ptr<Command> NewLoadCommand();
std::unique_ptr<Command> NewRecipeCommand();
std::unique_ptr<Command> NewRunCommand();
std::unique_ptr<Command> NewServeCommand();
std::unique_ptr<Command> NewStreamCommand();
std::unique_ptr<Command> NewStreamsCommand();

}  // namespace runnel

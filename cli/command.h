// What a subcommand of `runnel` declares: its flags and its work.
#pragma once

#include <absl/status/status.h>

#include <memory>
#include <string>
#include <vector>

#include "cli/flag.h"

namespace runnel {

class Command {
 public:
  virtual ~Command() = default;

  // The flags write into this object, which must outlive them.
  virtual std::vector<Flag> Flags() = 0;
  // Called once the flags are set. An error goes to standard error, and the exit status is 1.
  virtual absl::Status Run() = 0;
};

// For a Run that finds its flags at odds with each other. The exit status is 2.
absl::Status UsageError(const std::string& message);
bool IsUsageError(const absl::Status& status);

// One for each file of the same name.
std::unique_ptr<Command> NewCompareCommand();
std::unique_ptr<Command> NewInspectCommand();
std::unique_ptr<Command> NewLoadCommand();
std::unique_ptr<Command> NewRunCommand();
std::unique_ptr<Command> NewServeCommand();
std::unique_ptr<Command> NewStreamCommand();

}  // namespace runnel

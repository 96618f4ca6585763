// Command-line flags as plain data, so that only main.cc depends on the parser.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <climits>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace runnel {

struct Flag {
  // "--input", or "MODEL" for a positional argument.
  std::string name;
  // How the help shows the value: "NAME=FILE". Empty for a switch or a positional argument.
  std::string value_name;
  std::string help;
  // Called with each value as typed, in order. An error is wrong usage.
  std::function<absl::Status(const std::string&)> set;
  bool repeatable = false;
  bool required = false;
};

// Setters for the common kinds of value. Each target must outlive its setter.
using FlagSetter = decltype(Flag::set);
FlagSetter SetTrue(bool& target);
FlagSetter SetText(std::string& target);
FlagSetter SetPath(std::string& target);
FlagSetter SetDuration(std::chrono::milliseconds& target,
                       std::chrono::milliseconds least = std::chrono::milliseconds(1));
FlagSetter SetPositive(int& target, int most = INT_MAX);
FlagSetter SetPositive(double& target);
FlagSetter SetSeed(std::optional<uint64_t>& target);

Flag Required(Flag flag);
Flag Repeatable(Flag flag);
// The flags of all `groups`, in order.
std::vector<Flag> Join(std::initializer_list<std::vector<Flag>> groups);

}  // namespace runnel

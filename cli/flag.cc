#include "cli/flag.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <cmath>

namespace runnel {

FlagSetter SetTrue(bool& target) {
  return [&target](const std::string&) {
    target = true;
    return absl::OkStatus();
  };
}

FlagSetter SetText(std::string& target) {
  return [&target](const std::string& text) {
    target = text;
    return absl::OkStatus();
  };
}

FlagSetter AppendText(std::vector<std::string>& target) {
  return [&target](const std::string& text) {
    target.push_back(text);
    return absl::OkStatus();
  };
}

FlagSetter SetPositive(int& target) {
  return [&target](const std::string& text) {
    if (absl::SimpleAtoi(text, &target) && target > 0) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("expected a whole number above 0, but got '", text, "'"));
  };
}

FlagSetter SetPositive(double& target) {
  return [&target](const std::string& text) {
    if (absl::SimpleAtod(text, &target) && std::isfinite(target) && target > 0) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat("expected a number above 0, but got '", text, "'"));
  };
}

Flag Required(Flag flag) {
  flag.required = true;
  return flag;
}

Flag Repeatable(Flag flag) {
  flag.repeatable = true;
  return flag;
}

std::vector<Flag> Join(std::initializer_list<std::vector<Flag>> groups) {
  std::vector<Flag> flags;
  for (const std::vector<Flag>& group : groups) {
    flags.insert(flags.end(), group.begin(), group.end());
  }
  return flags;
}

}  // namespace runnel

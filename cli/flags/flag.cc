#include "cli/flags/flag.h"

#include <absl/strings/numbers.h>

#include <cmath>

#include "pipeline/settings/values.h"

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

FlagSetter SetPath(std::string& target) {
  return [&target](const std::string& text) { return ParsePath(text, target); };
}

FlagSetter SetDuration(std::chrono::milliseconds& target, std::chrono::milliseconds least) {
  return [&target, least](const std::string& text) { return ParseDuration(text, least, target); };
}

FlagSetter SetPositive(int& target, int most) {
  return [&target, most](const std::string& text) {
    int64_t count = target;
    absl::Status status = ParseCount(text, most, count);
    target = static_cast<int>(count);
    return status;
  };
}

FlagSetter SetPositive(double& target) {
  return [&target](const std::string& text) {
    if (absl::SimpleAtod(text, &target) && std::isfinite(target) && target > 0) {
      return absl::OkStatus();
    }
    return Expected("a number above 0", text);
  };
}

FlagSetter SetSeed(std::optional<uint64_t>& target) {
  return [&target](const std::string& text) {
    return absl::SimpleAtoi(text, &target.emplace()) ? absl::OkStatus()
                                                     : Expected("a whole number from 0", text);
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

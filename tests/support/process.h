// Other programs, as tests run them.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/temporary_folder.h"

namespace runnel {

// Polls `condition` until it holds. False if it does not within a minute.
bool Eventually(const std::function<bool()>& condition);

// The `runnel` command of this build.
std::string RunnelBinary();

// Killed when this goes, or when the thread that started it does.
class Process {
 public:
  explicit Process(const std::vector<std::string>& command);
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal);
  bool Running();
  // The exit status, or 128 and the signal's number. -1 if it still runs after a minute.
  int Wait();
  // All so far.
  std::string Output() const;
  std::string Errors() const;

 private:
  TemporaryFolder folder_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

}  // namespace runnel

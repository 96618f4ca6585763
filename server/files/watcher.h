// Notices when files change.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace runnel {

// Differs once the file is written, replaced or removed, or a link on its path points elsewhere.
std::string FileStamp(const std::string& path);

// Compares a stamp at an interval, on a thread of its own. Polling, unlike inotify, also sees
// changes on network volumes and behind links.
class Watcher {
 public:
  using Stamp = std::function<std::string()>;
  using Handler = std::function<void(bool asked)>;

  // `seen` is the stamp from before the files were last read. `on_change` runs once a new stamp has
  // held still, so as not to meet a file half written. A zero `interval` only heeds Ask.
  Watcher(std::chrono::milliseconds interval, std::string seen, Stamp stamp, Handler on_change);

  // Runs the handler soon, changed or not. Safe from any thread.
  void Ask();

 private:
  void Watch(const std::stop_token& stop);
  // Returns whether Ask cut the wait short.
  bool Wait(const std::stop_token& stop, std::chrono::milliseconds time);

  const std::chrono::milliseconds interval_;
  std::string seen_;
  const Stamp stamp_;
  const Handler on_change_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  bool asked_ = false;
  std::jthread thread_;
};

}  // namespace runnel

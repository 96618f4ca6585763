#include "server/files/watcher.h"

#include <absl/strings/str_cat.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

namespace runnel {

std::string FileStamp(const std::string& path) {
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return "missing;";
  // Unlike the time of the last write, this one cannot be set back by `cp -p` or `rsync`.
  return absl::StrCat(file.st_dev, ":", file.st_ino, ":", file.st_size, ":", file.st_ctim.tv_sec,
                      ".", file.st_ctim.tv_nsec, ";");
}

Watcher::Watcher(std::chrono::milliseconds interval, std::string seen, Stamp stamp,
                 Handler on_change)
    : interval_(interval),
      seen_(std::move(seen)),
      stamp_(std::move(stamp)),
      on_change_(std::move(on_change)),
      thread_([this](const std::stop_token& stop) { Watch(stop); }) {}

void Watcher::Ask() {
  const std::lock_guard lock(mutex_);
  asked_ = true;
  wake_.notify_one();
}

void Watcher::Watch(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kSettleTime{250};
  std::string latest = seen_;
  while (true) {
    const bool asked = Wait(stop, latest == seen_ ? interval_ : std::min(interval_, kSettleTime));
    if (stop.stop_requested()) return;
    const std::string previous = std::exchange(latest, stamp_());
    if (asked || (latest != seen_ && latest == previous)) {
      seen_ = latest;
      on_change_(asked);
    }
  }
}

bool Watcher::Wait(const std::stop_token& stop, std::chrono::milliseconds time) {
  std::unique_lock lock(mutex_);
  const auto asked = [this] { return asked_; };
  if (time.count() == 0) {
    wake_.wait(lock, stop, asked);
  } else {
    wake_.wait_for(lock, stop, time, asked);
  }
  return std::exchange(asked_, false);
}

}  // namespace runnel

#include "cli/common/progress.h"

#include <absl/strings/str_format.h>
#include <unistd.h>

#include <algorithm>

namespace runnel {
namespace {

constexpr auto kFirstDraw = std::chrono::milliseconds(500);
constexpr auto kRedraw = std::chrono::milliseconds(100);
constexpr int kBarWidth = 24;
constexpr char kEraseLine[] = "\r\x1b[K";

}  // namespace

Progress::Progress(std::string unit, std::optional<int64_t> total, bool prints, int64_t steps)
    : unit_(std::move(unit)),
      total_(total),
      steps_(steps),
      enabled_(isatty(STDERR_FILENO) != 0 && !(prints && isatty(STDOUT_FILENO) != 0)),
      draw_at_(start_ + kFirstDraw) {}

void Progress::Erase() {
  if (drawn_.exchange(false)) std::fputs(kEraseLine, stderr);
}

void Progress::Add(int64_t steps) {
  if (!enabled_) return;
  const int64_t done = done_ += steps;
  const Clock::time_point now = Clock::now();
  Clock::time_point due = draw_at_;
  if (now < due || !draw_at_.compare_exchange_strong(due, now + kRedraw)) return;
  drawn_ = true;
  if (total_.value_or(0) <= 0 || done <= 0) {
    absl::FPrintF(stderr, "%s%d %s", kEraseLine, done / steps_, unit_);
    return;
  }
  const double share =
      std::min(static_cast<double>(done) / static_cast<double>(*total_ * steps_), 1.0);
  const double elapsed = std::chrono::duration<double>(now - start_).count();
  absl::FPrintF(stderr, "%s[%-*s] %d of %d %s, %.0f s left", kEraseLine, kBarWidth,
                std::string(static_cast<size_t>(share * kBarWidth), '#'), done / steps_, *total_,
                unit_, elapsed / share - elapsed);
}

}  // namespace runnel

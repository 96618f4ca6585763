#include "server/scheduling/incidents.h"

#include <utility>

#include "pipeline/label.h"
#include "pipeline/shown_text.h"

namespace runnel {
namespace {

// While the writer is stuck.
constexpr size_t kMostUnwritten = size_t{4} * Incidents::kMost;

}  // namespace

Incidents::Incidents(IncidentWriter writer) : writer_(std::move(writer)) {
  if (writer_) thread_ = std::thread(&Incidents::Write, this);
}

Incidents::~Incidents() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

bool Incidents::HasRoom(const Likeness& likeness) {
  if (const Clock::time_point now = Clock::now(); now >= period_end_) {
    period_end_ = now + kPeriod;
    alike_.clear();
    taken_ = 0;
  }
  if (taken_ == kMost || due_.size() == kMostUnwritten) return false;
  int& alike = alike_[likeness];
  if (alike == kMostAlike) return false;
  ++alike;
  ++taken_;
  return true;
}

void Incidents::Add(IncidentKind kind, const IncidentSubject& subject, const absl::Status& error) {
  if (!writer_ || absl::IsCancelled(error)) return;
  const Likeness likeness{std::hash<std::string_view>()(subject.caller), kind, error.code()};
  const std::lock_guard lock(mutex_);
  if (HasRoom(likeness)) {
    const std::string_view message(error.message().data(), error.message().size());
    due_.push_back({.kind = kind,
                    .model = Clipped(subject.model, kLongestLabel),
                    .label = Clipped(subject.label, kLongestLabel),
                    .caller = std::string(subject.caller),
                    .position = subject.position,
                    .error = {error.code(), Clipped(message, kLongestShownError)}});
    changed_.notify_one();
  } else if (left_out_++ == 0) {
    count_due_ = period_end_;
    changed_.notify_one();
  }
}

void Incidents::Write() {
  std::unique_lock lock(mutex_);
  while (true) {
    const bool counts = left_out_ > 0 && (stopping_ || Clock::now() >= count_due_);
    if (counts || !due_.empty()) {
      const std::vector<Incident> due = std::exchange(due_, {});
      const int64_t left_out = counts ? std::exchange(left_out_, 0) : 0;
      lock.unlock();
      writer_(due, left_out);
      lock.lock();
    } else if (stopping_) {
      return;
    } else if (left_out_ > 0) {
      changed_.wait_until(lock, Clock::time_point(count_due_));
    } else {
      changed_.wait(lock);
    }
  }
}

}  // namespace runnel

// Refusals and failures on their way to the log.
#pragma once

#include <absl/status/status.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <vector>

#include "server/clock.h"

namespace runnel {

// Of an error's message, wherever it is kept to be shown.
inline constexpr size_t kLongestShownError = 512;

enum class IncidentKind : uint8_t {
  kRefusedOpen,
  kFirstFailure,
  kFailedRequest,  // One that has no stream, such as a keyed one.
};

// Whose trouble it is, as the client gave it.
struct IncidentSubject {
  std::string_view model;
  std::string_view label;
  std::string_view caller;
  // Of an open stream.
  std::optional<uint64_t> position;
};

// What came from the client is clipped.
struct Incident {
  IncidentKind kind = IncidentKind::kRefusedOpen;
  std::string model;
  std::string label;
  std::string caller;
  std::optional<uint64_t> position;
  absl::Status error;
};

using IncidentWriter = std::function<void(std::span<const Incident>, int64_t left_out)>;

// Writes on a thread of its own, so that a log which no one reads holds up no stream. Safe to use
// from any thread.
class Incidents {
 public:
  // The most that are written in one period: of one caller, kind and code, so that a flood does not
  // hide other trouble; and in all. The rest are counted at the period's end.
  static constexpr std::chrono::seconds kPeriod{1};
  static constexpr int kMostAlike = 10;
  static constexpr int kMost = 50;

  // With no `writer`, it drops them all.
  explicit Incidents(IncidentWriter writer);
  // Writes what is left.
  ~Incidents();

  // A cancellation is none.
  void Add(IncidentKind kind, const IncidentSubject& subject, const absl::Status& error);

 private:
  using Likeness = std::tuple<size_t, IncidentKind, absl::StatusCode>;

  // Needs the mutex.
  bool HasRoom(const Likeness& likeness);
  void Write();

  const IncidentWriter writer_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Clock::time_point period_end_;
  std::map<Likeness, int> alike_;
  int taken_ = 0;
  std::vector<Incident> due_;
  int64_t left_out_ = 0;
  Clock::time_point count_due_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace runnel

// A stream that keeps its own requests and records its answers.
#pragma once

#include <gmock/gmock.h>

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/scheduling/scheduler.h"

namespace runnel {

using Floats = std::vector<float>;

// For SchedulerOptions::now.
inline Clock::time_point fake_now;

// Throws if the model is refused.
std::shared_ptr<const ServedModel> Serve(const std::string& onnx,
                                         const ModelSettings& settings = {},
                                         const std::string& name = "model", int64_t version = 1);
absl::Status ServeError(const std::string& onnx, const ModelSettings& settings);

// That of a stream which has just opened.
std::string BlankCheckpoint(const ServedModel& model);

// Runs batches on this thread until none is ready.
void RunAll(Scheduler& scheduler);

MATCHER_P2(Fails, code, text, "") {
  return arg.code() == code && std::string(arg.message()).find(text) != std::string::npos;
}

struct Recorded {
  absl::Status status;
  uint64_t sequence = 0;
  int64_t count = 0;
  uint64_t position = 0;
  std::vector<Shape> shapes;
  std::vector<Floats> outputs;
  std::string checkpoint;
  std::optional<OnUpdate> update;
};

class TestStream : public StreamListener {
 public:
  // Null, with `refusal` set, if the stream is refused.
  static std::shared_ptr<TestStream> Open(Scheduler& scheduler,
                                          std::shared_ptr<const ServedModel> model,
                                          const OpenOptions& options = {},
                                          absl::Status* refusal = nullptr);

  bool Submit(Request request, std::vector<std::pair<std::string, Tensor>> inputs = {});
  // A chunk for the input "x". An empty `shape` means [values.size()].
  bool Send(const Floats& values, Shape shape = {}, std::optional<uint64_t> sequence = {});

  Stream& stream() const { return *stream_; }
  std::vector<Recorded> answers() const;
  std::optional<Ending> ending() const;
  // One output of all answers, end to end.
  Floats Joined(size_t output) const;

 private:
  void OnAnswer(Request& request, const Answer& answer) override;
  void OnEnd(const Ending& ending) override;

  Scheduler* scheduler_ = nullptr;
  std::shared_ptr<Stream> stream_;
  std::deque<Request> requests_;
  std::deque<std::pair<std::string, Tensor>> inputs_;
  mutable std::mutex mutex_;
  std::vector<Recorded> answers_;
  std::optional<Ending> ending_;
};

}  // namespace runnel

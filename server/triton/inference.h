// One request of the Open Inference Protocol, as the stream layer takes it, and its response.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/label.h"
#include "pipeline/served_model.h"
#include "server/scheduling/request.h"

namespace inference {
class InferParameter;
class ModelInferRequest;
class ModelInferResponse;
}  // namespace inference

namespace runnel::triton {

// Tells streaming calls apart.
using CallId = uint64_t;
inline constexpr CallId kUnary = 0;

// Where a request came from.
struct Arrival {
  CallId call = kUnary;
  // On a streaming call: the requests before this one, and how many had been answered when it came.
  uint64_t number = 0;
  uint64_t responses_sent = 0;
};

// A call derives from it, and keeps it and both messages until Finish. One thread at a time.
class Inference : public Request {
 public:
  Inference(const inference::ModelInferRequest& message, inference::ModelInferResponse& response,
            Arrival arrival = {})
      : message_(message), response_(response), arrival_(arrival) {}
  virtual ~Inference() = default;

  // Sends the response, or else the error. Takes the call's lock, and may destroy this object.
  virtual void Finish(const absl::Status& status) = 0;

  void SetSender(std::string_view caller, std::string_view traceparent) {
    caller_ = caller;
    traceparent_ = traceparent;
  }
  // Reads the parameters and the inputs. Comes before all below.
  absl::Status Read();
  // Checks what depends on the model, apart from the inputs, which the stream layer checks.
  absl::Status FitTo(const ServedModel& model);
  void WriteResponse(const ServedModel& model, const Answer& answer);

  const inference::ModelInferRequest& message() const { return message_; }
  inference::ModelInferResponse& response() { return response_; }
  const std::string& model_name() const;
  const std::string& model_version() const;
  const Arrival& arrival() const { return arrival_; }
  CallId call() const { return arrival_.call; }
  Clock::time_point admitted() const { return admitted_; }
  // As messages show it: 7, or 'seven'. Empty for a request outside any sequence.
  const std::string& sequence_id() const { return sequence_id_; }
  std::string_view caller() const { return caller_; }
  // Its call's `traceparent`, or else its sequence's id.
  std::string_view label() const { return LabelOf(traceparent_, plain_sequence_id_); }
  bool starts() const { return starts_; }
  bool ends() const { return ends_; }
  // The request only ends its sequence, and runs nothing.
  bool only_ends() const { return ends_ && !starts_ && inputs.empty() && refusal.ok() && !is_last; }
  bool is_abandoned() const { return abandoned != nullptr && *abandoned; }
  std::optional<uint64_t> seed() const { return seed_; }

  // Its failure needs no report: the stream layer has seen it, or it only follows another.
  bool failure_known = false;

 private:
  absl::Status ReadParameter(const std::string& name, const inference::InferParameter& value);
  absl::Status ReadParameters();
  absl::Status ReadInputs();
  absl::Status ApplyRepository(const ServedModel& model);

  const inference::ModelInferRequest& message_;
  inference::ModelInferResponse& response_;
  const Arrival arrival_;
  const Clock::time_point admitted_ = Clock::now();
  std::string_view caller_;
  std::string_view traceparent_;
  std::string sequence_id_;
  std::string plain_sequence_id_;
  bool starts_ = false;
  bool ends_ = false;
  std::optional<uint64_t> seed_;
  // The elements of inputs whose `contents` are wider than their type, and of control inputs.
  std::list<std::vector<std::byte>> narrowed_;
  // Of the inputs that ApplyRepository has changed or added.
  std::list<Shape> shapes_;
};

}  // namespace runnel::triton

#include "server/triton/errors.h"

#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include "pipeline/inputs.h"
#include "server/scheduling/stream_directory.h"

namespace runnel::triton {
namespace {

template <class... Parts>
std::string About(const Inference& inference, const Parts&... parts) {
  return absl::StrCat("sequence ", inference.sequence_id(), " of model ",
                      Quoted(inference.model_name()), " ", parts...);
}

}  // namespace

void FinishRequest(ProtocolHost& host, Inference& inference, const absl::Status& status,
                   Stream* stream) {
  if (status.ok() || inference.failure_known) return inference.Finish(status);
  if (stream != nullptr && !inference.starts()) {
    host.scheduler.directory().NoteFailure(*stream, status);
  } else {
    host.scheduler.incidents().Add(
        inference.starts() ? IncidentKind::kRefusedOpen : IncidentKind::kFailedRequest,
        {inference.model_name(), inference.label(), inference.caller()}, status);
  }
  inference.Finish(status);
}

void Refuse(ProtocolHost& host, Inference& inference, const absl::Status& error, Stream* stream) {
  if (host.catalog.Knows(inference.model_name())) {
    host.scheduler.statistics().ForModel(inference.model_name()).CountError(error.code());
  }
  FinishRequest(host, inference, error, stream);
}

absl::Status Draining() {
  return absl::UnavailableError(
      "the server is draining and did not apply the request; send it to another replica");
}

absl::Status ForCaller(const ProtocolHost& host, const absl::Status& answer) {
  return absl::IsCancelled(answer) && host.draining ? Draining() : answer;
}

absl::Status UnknownSequence(const Inference& inference) {
  // What could not be read may be its sequence_start.
  if (!inference.refusal.ok()) return inference.refusal;
  return absl::NotFoundError(About(inference,
                                   "is unknown: it was not started here, or it has ended. Set "
                                   "sequence_start on a sequence's first request"));
}

absl::Status ExpiredSequence(const Inference& inference, std::chrono::milliseconds idle_time) {
  return absl::FailedPreconditionError(About(inference, "expired after ",
                                             absl::FormatDuration(absl::FromChrono(idle_time)),
                                             " with no request. Start it again"));
}

absl::Status BehindFailure(const Inference& inference) {
  return absl::AbortedError(About(
      inference,
      "did not run this request, because an earlier one failed. Wait for the responses, then send "
      "again from the one that failed or the one after it, with the same request ids"));
}

absl::Status OtherVersion(const Inference& inference, int64_t version) {
  return absl::InvalidArgumentError(About(inference, "runs on version ", version,
                                          ", but the request names version ",
                                          Quoted(inference.model_version())));
}

absl::Status SequenceIsHeld(const Inference& inference) {
  return absl::UnavailableError(
      About(inference,
            "is in use by a streaming call on another replica. Retry once that call has ended"));
}

absl::Status LostSequence(const Inference& inference) {
  return absl::DataLossError(About(
      inference, "cannot go on: its state was lost with the replica that held it. Start it again"));
}

absl::Status RemovedSequence(const Inference& inference) {
  return absl::DataLossError(About(
      inference, "cannot go on: Redis evicted its state, or someone deleted that. Start it again"));
}

absl::Status DamagedSequence(const Inference& inference) {
  return absl::DataLossError(
      About(inference,
            "cannot go on: its stored state is damaged, or of a later release. Start it again"));
}

absl::Status FlushedSequence(const Inference& inference) {
  return absl::NotFoundError(
      About(inference,
            "is unknown. If it was live, its state was lost when Redis was flushed, or restarted "
            "without its data. Start it again"));
}

absl::Status AboutSequence(const Inference& inference, const absl::Status& error) {
  return {error.code(), About(inference, "cannot go on: ", error.message())};
}

absl::Status AlreadyApplied(const Inference& inference) {
  return absl::AlreadyExistsError(
      About(inference, "has already applied this request, and no longer has its answer"));
}

absl::Status ReusedRequestId(const Inference& inference) {
  return absl::InvalidArgumentError(
      About(inference,
            "got this request's id last time, with other contents. With a shared store, give each "
            "request an id of its own, or none"));
}

}  // namespace runnel::triton

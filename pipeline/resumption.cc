#include "pipeline/resumption.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <string>

#include "engine/wording.h"
#include "pipeline/checkpoint.h"
#include "pipeline/file/load.h"
#include "pipeline/inputs.h"

namespace runnel {
namespace {

std::string_view FramingPart(std::string_view fingerprint) {
  return fingerprint.substr(std::min(fingerprint.find('-'), fingerprint.size()));
}

// Why the stream cannot go on with `model`, even from its initial state. Empty if it can.
std::string Obstacle(const ServedModel& model, std::string_view checkpoint, const Resume& resume) {
  // They take the same samples, and answer in different forms.
  if (CheckpointFingerprint(checkpoint).starts_with(kPipelineMark) != model.is_pipeline()) {
    return model.is_pipeline() ? "it is a pipeline, and the stream's was a model"
                               : "it is a model, and the stream's was a pipeline";
  }
  if (resume.origin) return InputMismatch(*resume.origin, model.origin);
  if (FramingPart(CheckpointFingerprint(checkpoint)) == FramingPart(model.fingerprint)) return "";
  return "its framing is not the stream's, whose last replica did not say what that was";
}

bool HasLayout(const ServedModel& model, std::string_view checkpoint, const Resume& resume) {
  return resume.origin ? resume.origin->layout == model.origin.layout
                       : HasEntriesFor(model, checkpoint);
}

std::string Difference(const ServedModel& model, const Resume& resume) {
  if (!resume.origin) return "has other weights or settings";
  return resume.origin->weights != model.origin.weights ? "has other weights or precision"
                                                        : "has another layout of state";
}

}  // namespace

Distance DistanceTo(const ServedModel& model, std::string_view checkpoint,
                    const std::optional<Origin>& origin) {
  if (!origin) {
    return model.HasFingerprint(CheckpointFingerprint(checkpoint)) ? Distance::kIdentical
                                                                   : Distance::kUpdate;
  }
  if (origin->weights != model.origin.weights || origin->layout != model.origin.layout) {
    return Distance::kUpdate;
  }
  if (origin->signature == model.origin.signature) return Distance::kIdentical;
  return InputMismatch(*origin, model.origin).empty() ? Distance::kSameWeights : Distance::kUpdate;
}

Verdict Judge(const ServedModel& model, std::string_view checkpoint, const Resume& resume) {
  const WordingScope wording(model.wording);
  const auto refusal = [&](const auto&... why) {
    return absl::FailedPreconditionError(absl::StrCat("the stream cannot go on with version ",
                                                      model.version, " of model ",
                                                      Quoted(model.name), ": ", why...));
  };
  const Distance distance = DistanceTo(model, checkpoint, resume.origin);
  if (distance != Distance::kUpdate) {
    return distance <= resume.accept ? Verdict{} : Verdict{refusal("it has other settings")};
  }
  if (const std::string obstacle = Obstacle(model, checkpoint, resume); !obstacle.empty()) {
    return {refusal(obstacle), OnUpdate::kFail};
  }
  OnUpdate update = model.on_update.value_or(OnUpdate::kRestart);
  if (update == OnUpdate::kFail) {
    return {refusal("it ", Difference(model, resume), ", and its on_update is 'fail'"), update};
  }
  if (update == OnUpdate::kKeep && !HasLayout(model, checkpoint, resume)) {
    update = OnUpdate::kRestart;
  }
  if (resume.accept == Distance::kUpdate) return {absl::OkStatus(), update};
  return {refusal("it ", Difference(model, resume), ", and the client did not accept an update"),
          update};
}

}  // namespace runnel

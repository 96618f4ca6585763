#include "server/triton/one_shot.h"

#include <absl/strings/str_cat.h>

#include <memory>
#include <utility>

#include "pipeline/inputs.h"
#include "server/triton/errors.h"
#include "server/triton/wire.h"

namespace runnel::triton {
namespace {

absl::Status NeedsSequence(const ServedModel& model) {
  return absl::InvalidArgumentError(absl::StrCat(
      "model ", Quoted(model.name),
      " carries state from one request to the next, so a request must have a sequence_id that is "
      "not 0 or empty. For one that is a whole sequence, also set sequence_start and "
      "sequence_end"));
}

class OneShot : public StreamListener {
 public:
  OneShot(const ProtocolHost& host, std::shared_ptr<const ServedModel> model)
      : host_(host), model_(std::move(model)) {}

  void OnAnswer(Request& request, const Answer& answer) override {
    auto& inference = static_cast<Inference&>(request);
    if (answer.status.ok()) inference.WriteResponse(*model_, answer);
    answered_ = &inference;
    status_ = ForCaller(host_, answer.status);
  }

  // Only now, so that a client's next request finds this one's stream gone.
  void OnEnd(const Ending& /*ending*/) override {
    if (answered_ != nullptr) answered_->Finish(status_);
  }

 private:
  const ProtocolHost& host_;
  const std::shared_ptr<const ServedModel> model_;
  Inference* answered_ = nullptr;
  absl::Status status_;
};

}  // namespace

void RunOnce(ProtocolHost& host, Inference& inference) {
  const auto model = FindModel(host.catalog, inference.model_name(), inference.model_version());
  if (!model.ok()) return FinishRequest(host, inference, model.status());
  const absl::Status fits =
      (*model)->remembers() ? NeedsSequence(**model) : inference.FitTo(**model);
  if (!fits.ok()) return Refuse(host, inference, fits);
  const auto stream = host.scheduler.Open(
      *model, {.seed = inference.seed(), .label = inference.label(), .caller = inference.caller()},
      std::make_shared<OneShot>(host, *model));
  if (!stream.ok()) return inference.Finish(stream.status());
  if (!host.scheduler.Submit(**stream, inference)) FinishRequest(host, inference, Draining());
  host.scheduler.Close(**stream);
}

}  // namespace runnel::triton

#include "pipeline/keys/stored_update.h"

#include <absl/strings/str_cat.h>

#include "engine/wording.h"
#include "pipeline/inputs.h"

namespace runnel {

absl::StatusOr<OnUpdate> UpdateOfStoredState(const ServedModel& model, bool same_layout) {
  const OnUpdate update = model.on_update.value_or(OnUpdate::kFail);
  if (update == OnUpdate::kRestart || (update == OnUpdate::kKeep && same_layout)) return update;
  constexpr SettingName kKeep = {"on_update", "keep", "OnUpdate::kKeep"};
  constexpr SettingName kRestart = {"on_update", "restart", "OnUpdate::kRestart"};
  const WordingScope wording(model.wording);
  return absl::FailedPreconditionError(
      absl::StrCat("its stored state is for other weights", same_layout ? "" : " or another layout",
                   " than version ", model.version, " of model ", Quoted(model.name),
                   " has, and was left as it is. Start it anew, use the version that wrote it, or "
                   "serve this one "
                   "with ",
                   same_layout ? Mention(kKeep) + " or " : "", Mention(kRestart)));
}

}  // namespace runnel

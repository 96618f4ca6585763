// `runnel streams`: shows the streams that are open on a service.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <iostream>

#include "cli/command.h"
#include "cli/common/remote_model.h"
#include "cli/report/text_table.h"
#include "client/cpp/stream_list.h"
#include "formats/json.h"

namespace runnel {
namespace {

// "0.4ms", "12.5s", "3m20s", "5h07m"
std::string BriefTime(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  if (whole < 1) return absl::StrFormat("%.1fms", seconds * 1000);
  if (whole < 60) return absl::StrFormat("%.1fs", seconds);
  if (whole < 3600) return absl::StrFormat("%dm%02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh%02dm", whole / 3600, whole / 60 % 60);
}

std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

std::string StreamTable(const std::vector<client::StreamStatus>& streams) {
  std::vector<TextRow> rows = {{"REPLICA", "MODEL", "LABEL", "CALLER", "AGE", "IDLE", "POSITION",
                                "QUEUED", "LAG", "FAILURES", "LAST ERROR"}};
  for (const client::StreamStatus& stream : streams) {
    const std::string error = stream.last_error.ok()
                                  ? ""
                                  : absl::StrCat(BriefTime(stream.last_error_age_seconds),
                                                 " ago: ", stream.last_error.message());
    rows.push_back({stream.replica, absl::StrCat(stream.model, "/", stream.version),
                    OrDash(stream.label), OrDash(stream.caller), BriefTime(stream.age_seconds),
                    BriefTime(stream.idle_seconds), absl::StrCat(stream.position),
                    absl::StrCat(stream.queued), BriefTime(stream.lag_seconds),
                    absl::StrCat(stream.failures), OrDash(error)});
  }
  return AlignColumns(std::move(rows));
}

Json StreamJson(const client::StreamStatus& stream) {
  Json error;
  if (!stream.last_error.ok()) {
    error = {{"code", absl::StatusCodeToString(stream.last_error.code())},
             {"message", std::string(stream.last_error.message())},
             {"age_seconds", stream.last_error_age_seconds}};
  }
  return {{"replica", stream.replica},
          {"model", stream.model},
          {"version", stream.version},
          {"label", stream.label},
          {"caller", stream.caller},
          {"age_seconds", stream.age_seconds},
          {"idle_seconds", stream.idle_seconds},
          {"position", stream.position},
          {"queued", stream.queued},
          {"lag_seconds", stream.lag_seconds},
          {"failures", stream.failures},
          {"last_error", error}};
}

class StreamsCommand : public Command {
 public:
  std::vector<Flag> Flags() override {
    return Join(
        {{AddressesFlag(connection_),
          {"--model", "NAME", "Only that model's", SetText(filter_.model)},
          {"--label", "TEXT", "Only those whose label holds this", SetLabel(filter_.label)},
          {"--caller", "NAME", "Only those of this token or certificate", SetText(filter_.caller)},
          {"--failing", "", "Only those that have had a failure", SetTrue(filter_.failing)},
          {"--lagging", "", "Only those whose chunks wait", SetTrue(filter_.lagging)},
          {"--json", "", "Print a line of JSON for each", SetTrue(json_)}},
         ConnectionFlags(connection_)});
  }

  absl::Status Run() override {
    const client::StreamList list = client::ListStreams(connection_, filter_);
    if (json_) {
      for (const auto& stream : list.streams) std::cout << JsonText(StreamJson(stream)) << "\n";
    } else if (!list.streams.empty() || list.errors.empty()) {
      std::cout << StreamTable(list.streams);
    }
    if (list.errors.empty()) return absl::OkStatus();
    // The last is printed as any command's error is.
    std::for_each(list.errors.begin(), list.errors.end() - 1, [](const absl::Status& error) {
      std::cerr << "runnel streams: " << error.message() << "\n";
    });
    return list.errors.back();
  }

 private:
  client::ClientOptions connection_;
  client::StreamFilter filter_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> NewStreamsCommand() { return std::make_unique<StreamsCommand>(); }

}  // namespace runnel

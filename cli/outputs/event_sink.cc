// Writes one output of events as JSON lines and as a table; and text also as text and subtitles.
#include <algorithm>
#include <iterator>
#include <utility>

#include "cli/outputs/events.h"
#include "cli/outputs/sink.h"
#include "formats/file.h"

namespace runnel {
namespace {

// A silent recording has no events to go by, but its table needs columns, and it has a transcript.
Json UsualEvent(const std::string& output) {
  if (output.ends_with("utterances")) return {{"start", 0}, {"end", 0}, {"text", ""}};
  if (output.ends_with("tokens")) return {{"time", 0}, {"id", 0}, {"text", ""}};
  if (output.ends_with("words")) return {{"time", 0}, {"name", ""}, {"score", 0}};
  if (output.ends_with("started")) return {{"start", 0}};
  return {{"start", 0}, {"end", 0}};
}

// Events are few, so they are kept until the end.
class EventSink : public Sink {
 public:
  EventSink(OutputFile output, int64_t streams) : output_(std::move(output)), events_(streams) {}

  absl::Status Write(const ChunkResult& result) override {
    const absl::StatusOr<std::vector<Json>> events = ParseEvents(result.outputs[output_.index]);
    if (!events.ok()) return events.status();
    for (const Json& event : *events) {
      Json whole = events_.size() > 1 ? Json{{"stream", result.stream}} : Json::object();
      whole.update(event);
      events_[result.stream].push_back(std::move(whole));
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    std::vector<Json> all;
    for (std::vector<Json>& events : events_) std::ranges::move(events, std::back_inserter(all));
    const Json usual = UsualEvent(output_.info.name);
    absl::Status status = Save(".jsonl", AsJsonLines(all));
    status.Update(Save(".csv", AsCsv(all, usual)));
    const bool is_text = all.empty() ? IsCaption(usual) : std::ranges::all_of(all, IsCaption);
    if (is_text && events_.size() == 1) {
      status.Update(Save(".txt", AsPlainText(all)));
      status.Update(Save(".srt", AsSubRip(all)));
      status.Update(Save(".vtt", AsWebVtt(all)));
    }
    return status;
  }

 private:
  absl::Status Save(const char* ending, const std::string& text) const {
    const auto file = NewFile::Create(output_.path + ending);
    if (!file.ok()) return file.status();
    const absl::Status status = (*file)->WriteAt(0, text);
    return status.ok() ? (*file)->Commit() : status;
  }

  const OutputFile output_;
  // By stream.
  std::vector<std::vector<Json>> events_;
};

}  // namespace

std::unique_ptr<Sink> NewEventSink(OutputFile file, int64_t streams) {
  return std::make_unique<EventSink>(std::move(file), streams);
}

}  // namespace runnel

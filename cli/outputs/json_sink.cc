// Prints one line of JSON for each result.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstdio>

#include "cli/outputs/events.h"
#include "cli/outputs/sink.h"
#include "formats/json.h"
#include "formats/json_array.h"

namespace runnel {
namespace {

class JsonSink : public Sink {
 public:
  JsonSink(const ModelDescription& model, const Source& source, bool prompt)
      : model_(model),
        first_stream_(source.first_stream),
        file_(source.file ? R"(,"file":)" + JsonText(source.file->path) : ""),
        prompt_(prompt) {
    for (const TensorInfo& output : model.outputs) {
      keys_.push_back(JsonText(output.name));
    }
  }

  absl::Status Write(const ChunkResult& result) override {
    const auto [provider, update] = result.provenance;
    const ModelDescription& model = provider != nullptr ? *provider : model_;
    const auto is_empty = [](const TensorView& output) { return output.bytes.empty(); };
    if (model.is_pipeline() && update == client::Update::kNone &&
        std::ranges::all_of(result.outputs, is_empty)) {
      return absl::OkStatus();
    }
    std::string line =
        absl::StrCat(R"({"stream":)", first_stream_ + result.stream, file_, R"(,"chunk":)",
                     result.chunk, R"(,"position":)", result.position);
    if (update != client::Update::kNone) {
      line += update == client::Update::kRestart ? R"(,"update":"restart")" : R"(,"update":"keep")";
    }
    line += R"(,"outputs":{)";
    for (size_t i = 0; i < result.outputs.size(); ++i) {
      const TensorView& output = result.outputs[i];
      if (i > 0) line += ',';
      if (i < keys_.size() && model_.outputs[i].name == model.outputs[i].name) {
        line += keys_[i];
      } else {
        line += JsonText(model.outputs[i].name);
      }
      line += ':';
      if (model.outputs[i].content != Content::kEvents) {
        AppendJsonArray(output, line);
        continue;
      }
      const absl::StatusOr<std::vector<Json>> events = ParseEvents(output);
      if (!events.ok()) return events.status();
      line += JsonText(*events);
    }
    line += "}}\n";
    // One call for each line, so that the lines of different threads do not mix.
    const bool written = std::fwrite(line.data(), line.size(), 1, stdout) == 1;
    return prompt_ || !written ? Finish() : absl::OkStatus();
  }

  absl::Status Finish() override {
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return absl::OkStatus();
    return absl::UnknownError("cannot write to standard output");
  }

 private:
  const ModelDescription model_;
  const int64_t first_stream_;
  const std::string file_;
  const bool prompt_;
  // Each output's name, as JSON.
  std::vector<std::string> keys_;
};

}  // namespace

std::unique_ptr<Sink> NewJsonSink(const ModelDescription& model, const Source& source,
                                  bool prompt) {
  return std::make_unique<JsonSink>(model, source, prompt);
}

}  // namespace runnel

// Prints one line of JSON for each result.
#include <absl/strings/str_cat.h>

#include <cmath>
#include <cstdio>

#include "cli/common/json.h"
#include "cli/formats/array.h"
#include "cli/outputs/sink.h"

namespace runnel {
namespace {

// Returns the end of the values that it took.
const std::byte* AppendNested(const std::byte* values, DataType type,
                              std::span<const int64_t> shape, std::string& line) {
  if (shape.empty()) {
    const Datum datum = ReadDatum(type, values);
    if (!IsFloat(type) || std::isfinite(DoubleOf(datum))) {
      AppendNumber(datum, type, line);
    } else {
      line += "null";
    }
    return values + ByteSize(type);
  }
  line += '[';
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) line += ',';
    values = AppendNested(values, type, shape.subspan(1), line);
  }
  line += ']';
  return values;
}

class JsonSink : public Sink {
 public:
  JsonSink(const ModelDescription& model, bool prompt) : prompt_(prompt) {
    for (const TensorInfo& output : model.outputs) {
      keys_.emplace_back(output.name, JsonText(output.name));
    }
  }

  absl::Status Write(const ChunkResult& result) override {
    std::string line = absl::StrCat(R"({"stream":)", result.stream, R"(,"chunk":)", result.chunk,
                                    R"(,"position":)", result.position);
    const auto [model, update] = result.provenance;
    if (update != client::Update::kNone) {
      line += update == client::Update::kRestart ? R"(,"update":"restart")" : R"(,"update":"keep")";
    }
    line += R"(,"outputs":{)";
    for (size_t i = 0; i < result.outputs.size(); ++i) {
      const TensorView& output = result.outputs[i];
      if (i > 0) line += ',';
      if (model == nullptr || (i < keys_.size() && keys_[i].first == model->outputs[i].name)) {
        line += keys_[i].second;
      } else {
        line += JsonText(model->outputs[i].name);
      }
      line += ':';
      AppendNested(output.bytes.data(), output.type, output.shape, line);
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
  const bool prompt_;
  // Each name, and its JSON.
  std::vector<std::pair<std::string, std::string>> keys_;
};

}  // namespace

std::unique_ptr<Sink> NewJsonSink(const ModelDescription& model, bool prompt) {
  return std::make_unique<JsonSink>(model, prompt);
}

}  // namespace runnel

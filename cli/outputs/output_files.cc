#include "cli/outputs/output_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "cli/flags/usage_error.h"
#include "pipeline/settings/values.h"

namespace runnel {

std::string FileStem(const std::string& name) {
  std::string stem;
  for (const char c : name) {
    const bool continues_utf8 = (c & 0xC0) == 0x80;
    if (!continues_utf8) stem += absl::ascii_isalnum(c) || c == '.' || c == '-' ? c : '_';
  }
  return stem;
}

std::vector<Flag> OutputFiles::Flags() {
  return {{"--out", "DIR", "Write a file for each output there, instead of printing JSON lines",
           SetPath(folder_)},
          {"--format", "FORMAT", "npy (default), csv or wav", [this](const std::string& text) {
             return ParseChoice(text, {"npy", "csv", "wav"}, format_.emplace());
           }}};
}

absl::StatusOr<Sinks> OutputFiles::Open(const ModelDescription& model, const FeedFacts& input,
                                        const Source& source, bool prompt) const {
  Sinks sinks;
  if (prints()) {
    if (format_) return UsageError("--format needs --out DIR");
    sinks.push_back(NewJsonSink(model, source, prompt));
    return sinks;
  }
  const std::string folder = source.file ? folder_ + "/" + source.file->name : folder_;
  std::error_code error;
  const bool is_new = std::filesystem::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot make the folder " + folder);
  absl::Status status = AddSinks(model, input, folder, sinks);
  if (source.file && is_new) {
    std::unique_ptr<Sink> all = NewFolderSink(folder, std::exchange(sinks, {}));
    sinks.push_back(std::move(all));
  }
  if (!status.ok()) return status;
  return sinks;
}

absl::Status OutputFiles::AddSinks(const ModelDescription& model, const FeedFacts& input,
                                   const std::string& folder, Sinks& sinks) const {
  std::map<std::string, std::string> names;
  for (size_t index = 0; index < model.outputs.size(); ++index) {
    const TensorInfo& output = model.outputs[index];
    const std::string stem = FileStem(output.name);
    if (const auto [taken, is_new] = names.emplace(stem, output.name); !is_new) {
      if (taken->second == output.name) continue;
      return absl::InvalidArgumentError(absl::StrCat("outputs '", taken->second, "' and '",
                                                     output.name, "' would share the file name ",
                                                     stem, "; choose one with --output"));
    }
    OutputFile file = {index, output, stem, absl::StrCat(folder, "/", stem)};
    if (model.is_pipeline()) {
      AddPipelineSinks(std::move(file), input, model, sinks);
      continue;
    }
    auto sink = OpenSink(std::move(file), input, model);
    if (!sink.ok()) return sink.status();
    sinks.push_back(*std::move(sink));
  }
  return absl::OkStatus();
}

void OutputFiles::AddPipelineSinks(OutputFile file, const FeedFacts& input,
                                   const ModelDescription& model, Sinks& sinks) const {
  file.info.time_axis = 0;
  const auto ending_in = [&](const char* ending) {
    OutputFile named = file;
    named.path += ending;
    return named;
  };
  const Content content = file.info.content;
  if (content == Content::kEvents) {
    sinks.push_back(NewEventSink(file, input.streams));
  } else if (content == Content::kRows && format_ == Format::kCsv) {
    const double seconds =
        static_cast<double>(file.info.period) / static_cast<double>(model.sample_rate);
    sinks.push_back(NewCsvSink(ending_in(".csv"), input.streams, seconds));
  } else {
    sinks.push_back(NewNpySink(ending_in(".npy"), input.stream_axis(), /*results=*/0));
  }
  if (content == Content::kAudio && input.streams == 1) {
    const int rate =
        input.sample_rate != 0 ? input.sample_rate : static_cast<int>(model.sample_rate);
    sinks.push_back(NewWavSink(ending_in(".wav"), rate, model.unscaled));
  }
}

absl::StatusOr<std::unique_ptr<Sink>> OutputFiles::OpenSink(OutputFile file, const FeedFacts& input,
                                                            const ModelDescription& model) const {
  if (format_ == Format::kCsv) {
    file.path += ".csv";
    return NewCsvSink(std::move(file), input.streams);
  }
  if (format_ == Format::kWav) {
    if (input.streams > 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("a WAV file holds one stream, but the input has ", input.streams));
    }
    if (model.sample_rate == 0) {
      return absl::InvalidArgumentError(
          "a WAV file needs a sample rate; give --sample-rate where the model is loaded");
    }
    file.path += ".wav";
    return NewWavSink(std::move(file), static_cast<int>(model.sample_rate), model.unscaled);
  }
  file.path += ".npy";
  if (input.cuts_time && file.info.time_axis) return NewJoinedNpySink(std::move(file));
  return NewNpySink(std::move(file), input.stream_axis(), input.results);
}

}  // namespace runnel

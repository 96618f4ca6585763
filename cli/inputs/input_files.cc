#include "cli/inputs/input_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "cli/flags/usage_error.h"
#include "cli/formats/npy.h"
#include "cli/formats/table.h"
#include "cli/inputs/audio_range.h"
#include "config/values.h"
#include "pipeline/sample_rate.h"

namespace runnel {
namespace {

// Makes the first Ctrl-C the end of standard input, so that the results so far are saved.
void EndInputOnInterrupt() {
  struct sigaction action = {};
  action.sa_handler = [](int) { dup2(open("/dev/null", O_RDONLY), STDIN_FILENO); };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

// A framed input also takes its samples uncut: [samples] or [samples, channels].
FeedOrError FeedFromSamples(const Array& array, const TensorInfo& input, CutOptions cut) {
  Shape sizes = array.shape;
  std::erase(sizes, 1);
  if (input.channels > 1 ? array.shape.empty() || array.shape.back() != input.channels
                         : sizes.size() > 1) {
    return FeedFromChunks(array, input, cut);
  }
  Array table = FramedSamples(array, cut);
  table.shape = {ElementCount(array.shape) / input.channels, input.channels};
  return FeedFromTable(std::move(table), input, cut);
}

FeedOrError FeedFromArray(const Array& array, const TensorInfo& input,
                          const ModelDescription& model, CutOptions cut) {
  if (input.window == 0) return FeedFromChunks(array, input, cut);
  if (model.sample_rate != 0 && !IsFloat(array.type) && array.type != DataType::kInt16) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it is ", std::string(TypeName(array.type)),
        "; expected audio as int16 for PCM, or as float32 for values as they are. G.711 goes in a "
        "file with no header, with --raw mulaw or --raw alaw"));
  }
  cut.unscaled = model.unscaled;
  return array.shape.size() <= input.shape.size() ? FeedFromSamples(array, input, cut)
                                                  : FeedFromChunks(array, input, cut);
}

std::string Names(const std::vector<TensorInfo>& inputs) {
  return absl::StrJoin(inputs, ", ", [](std::string* text, const TensorInfo& input) {
    absl::StrAppend(text, "'", input.name, "'");
  });
}

absl::Status UnknownInput(const std::string& name, const ModelDescription& model) {
  if (std::ranges::count(model.state, name, &TensorInfo::name) > 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", name, "' is state, which each stream carries; to give it with each chunk, load the ",
        "model with --state none"));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("the model takes no input '", name, "'; it takes ",
                   model.inputs.empty() ? "none" : Names(model.inputs)));
}

}  // namespace

std::vector<Flag> InputFiles::Flags() {
  const auto set_columns = [this](const std::string& text) {
    for (const absl::string_view name : absl::StrSplit(text, ',')) {
      columns_.emplace_back(absl::StripAsciiWhitespace(name));
    }
    return absl::OkStatus();
  };
  const auto set_raw = [this](const std::string& text) {
    return ParseChoice(text, {"f32", "s16", "mulaw", "alaw"}, raw_.emplace());
  };
  const auto set_row_axis = [this](const std::string& text) {
    return absl::SimpleAtoi(text, &cut_.row_axis.emplace())
               ? absl::OkStatus()
               : Expected("an axis, counted from 0", text);
  };
  const auto add = [this](const std::string& text) { return Add(text); };
  return {
      Repeatable(
          {"--input", "NAME=FILE", "A .npy, CSV, TSV or audio file; - is standard input", add}),
      Repeatable({"MORE", "", "Further inputs, as in --input a=a.npy b=b.npy", add}),
      {"--columns", "A,B,...", "The columns to take from a table, by name or number", set_columns},
      {"--raw", "FORMAT", "Audio has no header, and is f32, s16, mulaw or alaw", set_raw},
      {"--channels", "N", "The channels of raw audio (default 1)", SetPositive(raw_channels_)},
      {"--input-rate", "HERTZ",
       "The sample rate of raw audio or of an array (G.711's default: 8000)",
       SetPositive(stated_rate_)},
      {"--chunk", "N", "Rows or samples in a chunk, where the model takes any number",
       SetPositive(cut_.rows)},
      {"--row-axis", "N", "The axis that rows go along, where several would fit", set_row_axis},
      {"--pad", "", "Fill a last partial chunk or hop with zeros", SetTrue(cut_.pad)},
  };
}

absl::Status InputFiles::Add(const std::string& assignment) {
  File file;
  std::tie(file.input, file.path) =
      std::pair<std::string, std::string>(absl::StrSplit(assignment, absl::MaxSplits('=', 1)));
  if (file.input.empty() || file.path.empty()) {
    return absl::InvalidArgumentError("expected NAME=FILE, but got '" + assignment + "'");
  }
  for (const File& other : files_) {
    if (other.input == file.input) {
      return absl::InvalidArgumentError("'" + file.input + "' is given twice");
    }
  }
  if (file.path == "-" && live()) {
    return absl::InvalidArgumentError("only one input can be standard input");
  }
  const std::string ending =
      absl::AsciiStrToLower(std::filesystem::path(file.path).extension().string());
  if (ending == ".npy" || ending == ".npz") file.kind = Kind::kArray;
  if (ending == ".csv" || ending == ".tsv" || ending == ".txt") file.kind = Kind::kTable;
  files_.push_back(std::move(file));
  return absl::OkStatus();
}

absl::Status InputFiles::Load() {
  if (files_.empty()) return UsageError("--input NAME=FILE is required");
  if (raw_ && std::ranges::count(files_, Kind::kAudio, &File::kind) == 0) {
    return UsageError("--raw is for files with no header, but every input is an array or a table");
  }
  for (File& file : files_) {
    if (file.kind == Kind::kAudio) continue;
    absl::StatusOr<Array> contents =
        file.kind == Kind::kArray ? ReadNpy(file.path) : ReadTable(file.path, columns_);
    if (!contents.ok()) return contents.status();
    file.contents = *std::move(contents);
  }
  return absl::OkStatus();
}

std::map<std::string, Shape> InputFiles::ArrayShapes() const {
  std::map<std::string, Shape> shapes;
  for (const File& file : files_) {
    if (file.kind == Kind::kArray) shapes[file.input] = file.contents.shape;
  }
  return shapes;
}

absl::StatusOr<Recording> InputFiles::Open(const ModelDescription& model) const {
  std::vector<Recording::Track> tracks;
  for (const File& file : files_) {
    const auto input = std::find_if(model.inputs.begin(), model.inputs.end(),
                                    [&](const auto& each) { return each.name == file.input; });
    if (input == model.inputs.end()) return UnknownInput(file.input, model);
    FeedOrError feed = OpenFeed(file, *input, model);
    if (!feed.ok()) return feed.status();
    tracks.push_back({file.input, file.path, input->window != 0, *std::move(feed)});
  }
  for (const TensorInfo& input : model.inputs) {
    if (input.unused || std::any_of(files_.begin(), files_.end(),
                                    [&](const File& file) { return file.input == input.name; })) {
      continue;
    }
    return absl::InvalidArgumentError(
        absl::StrCat("the model also takes '", input.name, "'; give it with --input ", input.name,
                     "=FILE. Or, where the model is loaded, pin it with --set, or carry it with ",
                     "--state OUTPUT=", input.name));
  }
  return Recording::Of(std::move(tracks), cut_.pad);
}

absl::StatusOr<AudioReader> InputFiles::OpenAudio(const File& file, const TensorInfo& input,
                                                  const ModelDescription& model) const {
  if (file.path == "-") EndInputOnInterrupt();
  absl::StatusOr<AudioReader> audio =
      raw_ ? AudioReader::OpenRaw(file.path, *raw_, raw_channels_) : AudioReader::Open(file.path);
  if (!audio.ok()) return audio;
  // Bare floats are values as they are, here as on the wire.
  const bool rescales =
      raw_ != RawFormat::kFloat32 && (model.unscaled || input.type == DataType::kInt16);
  return rescales ? InInt16Range(*audio, input.type) : audio;
}

FeedOrError InputFiles::OpenFeed(const File& file, const TensorInfo& input,
                                 const ModelDescription& model) const {
  FeedOrError feed;
  if (file.kind == Kind::kAudio) {
    absl::StatusOr<AudioReader> audio = OpenAudio(file, input, model);
    if (!audio.ok()) return audio.status();
    feed = FeedFromAudio(*std::move(audio), input, cut_);
  } else if (file.kind == Kind::kTable) {
    feed = FeedFromTable(file.contents, input, cut_);
  } else {
    feed = FeedFromArray(file.contents, input, model, cut_);
  }
  if (!feed.ok()) return About(file.path, feed.status());
  const bool is_g711 =
      file.kind == Kind::kAudio && (raw_ == RawFormat::kMuLaw || raw_ == RawFormat::kALaw);
  const int rate = stated_rate_ == 0 && is_g711 ? kG711SampleRate : stated_rate_;
  if (rate == 0) return feed;
  if (const int own = (*feed)->facts().sample_rate; own != 0 && own != rate) {
    return absl::InvalidArgumentError(
        absl::StrCat(file.path, " has ", own, " samples a second, but --input-rate is ", rate));
  }
  (*feed)->set_sample_rate(rate);
  return feed;
}

bool InputFiles::live() const {
  return std::any_of(files_.begin(), files_.end(),
                     [](const File& file) { return file.path == "-"; });
}

bool InputFiles::all_arrays() const {
  return std::all_of(files_.begin(), files_.end(),
                     [](const File& file) { return file.kind == Kind::kArray; });
}

}  // namespace runnel

#include "cli/inputs/input_files.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <filesystem>

#include "cli/flags/usage_error.h"
#include "cli/inputs/audio_range.h"
#include "formats/npy.h"
#include "formats/table.h"
#include "pipeline/audio/resampler.h"
#include "pipeline/audio/sample_rate.h"
#include "pipeline/settings/values.h"

namespace runnel {
namespace {

// Makes the first Ctrl-C the end of standard input, so that the results so far are saved.
void EndInputOnInterrupt() {
  struct sigaction action = {};
  action.sa_handler = [](int) { dup2(open("/dev/null", O_RDONLY), STDIN_FILENO); };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

bool IsAudio(const TensorInfo& input, const ModelDescription& model) {
  return input.window != 0 && model.sample_rate != 0;
}

// The input as a recording fills it. A stream mixes channels for a model that has one.
TensorInfo WithChannels(TensorInfo input, const ModelDescription& model, int64_t channels) {
  if (IsAudio(input, model) && input.channels == 1) input.channels = channels;
  return input;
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
  // No one cuts audio into chunks this short.
  constexpr int64_t kMostChannels = 8;
  if (IsAudio(input, model) && input.channels == 1 && array.shape.size() == 2 &&
      array.shape[1] > 0 && array.shape[1] <= kMostChannels &&
      (model.is_pipeline() || input.hop > kMostChannels)) {
    return FeedFromSamples(array, WithChannels(input, model, array.shape[1]), cut);
  }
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
      Repeatable({"--input", "NAME=FILE",
                  "A .npy, CSV, TSV or audio file, or a folder of them; - is standard input", add}),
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
  file.kind = KindOf(file.path);
  files_.push_back(std::move(file));
  return absl::OkStatus();
}

InputFiles::Kind InputFiles::KindOf(const std::string& path) {
  const std::string ending =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  if (ending == ".npy" || ending == ".npz") return Kind::kArray;
  return ending == ".csv" || ending == ".tsv" || ending == ".txt" ? Kind::kTable : Kind::kAudio;
}

absl::Status InputFiles::Read(File& file) const {
  if (file.kind == Kind::kAudio) return absl::OkStatus();
  absl::StatusOr<Array> contents =
      file.kind == Kind::kArray ? ReadNpy(file.path) : ReadTable(file.path, columns_);
  if (contents.ok()) file.contents = *contents;
  return contents.status();
}

absl::Status InputFiles::List(File& folder) {
  const absl::StatusOr<std::vector<FolderEntry>> entries = ListFolder(folder.path);
  if (!entries.ok()) return entries.status();
  if (folder_.empty()) folder_ = *entries;
  for (const FolderEntry& entry : *entries) folder.members[entry.name] = entry.path;
  folder.kind = Kind::kAudio;
  for (const FolderEntry& entry : *entries) {
    File first = {.path = entry.path, .kind = KindOf(entry.path)};
    if (first.kind != Kind::kArray || !Read(first).ok()) continue;
    folder.kind = first.kind;
    folder.contents = first.contents;
    break;
  }
  return absl::OkStatus();
}

absl::StatusOr<InputFiles::File> InputFiles::Member(const File& file, size_t index) const {
  if (file.members.empty()) return file;
  const auto found = file.members.find(folder_[index].name);
  if (found == file.members.end()) {
    return absl::NotFoundError(file.path + " holds no file of that name");
  }
  File member = {.input = file.input, .path = found->second, .kind = KindOf(found->second)};
  if (absl::Status status = Read(member); !status.ok()) return status;
  return member;
}

absl::Status InputFiles::Load() {
  if (files_.empty()) return UsageError("--input NAME=FILE is required");
  if (raw_ && std::ranges::count(files_, Kind::kAudio, &File::kind) == 0) {
    return UsageError("--raw is for files with no header, but every input is an array or a table");
  }
  for (File& file : files_) {
    std::error_code error;
    const bool is_folder = file.path != "-" && std::filesystem::is_directory(file.path, error);
    if (absl::Status status = is_folder ? List(file) : Read(file); !status.ok()) return status;
  }
  if (live() && !folder_.empty()) return UsageError("standard input cannot go with a folder");
  return absl::OkStatus();
}

std::map<std::string, Shape> InputFiles::ArrayShapes() const {
  std::map<std::string, Shape> shapes;
  for (const File& file : files_) {
    if (file.kind == Kind::kArray) shapes[file.input] = file.contents.shape;
  }
  return shapes;
}

absl::Status InputFiles::CheckNames(const ModelDescription& model) const {
  for (const File& file : files_) {
    if (std::ranges::count(model.inputs, file.input, &TensorInfo::name) == 0) {
      return UnknownInput(file.input, model);
    }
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
  return absl::OkStatus();
}

absl::StatusOr<Recording> InputFiles::Open(const ModelDescription& model, size_t index) const {
  if (absl::Status status = CheckNames(model); !status.ok()) return status;
  std::vector<Recording::Track> tracks;
  for (const File& given : files_) {
    const absl::StatusOr<File> file = Member(given, index);
    if (!file.ok()) return file.status();
    const TensorInfo& input = *std::ranges::find(model.inputs, file->input, &TensorInfo::name);
    FeedOrError feed = OpenFeed(*file, input, model);
    if (!feed.ok()) return feed.status();
    tracks.push_back({file->input, file->path, input.window != 0, *std::move(feed)});
  }
  return Recording::Of(std::move(tracks), cut_.pad || model.is_pipeline());
}

int64_t InputFiles::PieceSamples(int64_t sample_rate) const {
  constexpr double kLiveSeconds = 0.02;
  if (cut_.rows != 0) return cut_.rows;
  const double seconds = piece_seconds_.value_or(live() ? kLiveSeconds : 1);
  return std::max<int64_t>(std::llround(seconds * static_cast<double>(sample_rate)), 1);
}

// `rate` is the file's, or zero.
CutOptions InputFiles::CutFor(const TensorInfo& input, const ModelDescription& model,
                              int rate) const {
  CutOptions cut = cut_;
  if (model.is_pipeline()) {
    cut.piece = PieceSamples(rate != 0 ? rate : model.sample_rate);
  } else if (IsAudio(input, model) && rate != 0 && rate != model.sample_rate) {
    cut.piece = std::max<int64_t>(input.hop * rate / model.sample_rate, 1);
    if (!cut.pad && IsAudioRate(rate) && IsAudioRate(model.sample_rate)) {
      cut.trailing_zeros = Resampler::Between(rate, model.sample_rate).history() / 2;
    }
  }
  return cut;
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
  const bool is_g711 =
      file.kind == Kind::kAudio && (raw_ == RawFormat::kMuLaw || raw_ == RawFormat::kALaw);
  const int rate = stated_rate_ == 0 && is_g711 ? kG711SampleRate : stated_rate_;
  FeedOrError feed;
  if (file.kind == Kind::kAudio) {
    absl::StatusOr<AudioReader> audio = OpenAudio(file, input, model);
    if (!audio.ok()) return audio.status();
    const CutOptions cut = CutFor(input, model, rate != 0 ? rate : audio->sample_rate());
    const TensorInfo fed = WithChannels(input, model, audio->channels());
    feed = FeedFromAudio(*std::move(audio), fed, cut);
  } else if (file.kind == Kind::kTable) {
    feed = FeedFromTable(file.contents, input, CutFor(input, model, rate));
  } else {
    feed = FeedFromArray(file.contents, input, model, CutFor(input, model, rate));
  }
  if (!feed.ok()) return About(file.path, feed.status());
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

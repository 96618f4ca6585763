#include "pipeline/checkpoint.h"

#include <absl/strings/str_cat.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "engine/datum.h"
#include "pipeline/audio/conversion.h"
#include "pipeline/bytes.h"
#include "pipeline/inputs.h"
#include "pipeline/stages/stage.h"

namespace runnel {
namespace {

constexpr std::string_view kMagic = "RNCK";
// A checkpoint that needs no entry of format 2 is of format 1, which earlier releases read.
constexpr uint32_t kFormat = 2;
// Far more than any model has, and few enough that a false count costs nothing.
constexpr uint32_t kMostEntries = 65'536;

enum class Kind : uint8_t {
  kState = 1,
  kSamples = 2,
  kOverlap = 3,
  kUpdate = 4,
  kExactState = 5,
  kAudio = 6
};

constexpr std::string_view kAudioFormat = "format";
constexpr std::string_view kAudioHistory = "history";

struct Entry {
  Kind kind;
  std::string_view name;
  std::string_view values;
};

// Views of a checkpoint whose checksum matches.
struct Contents {
  std::string_view fingerprint;
  uint64_t next_sequence = 0;
  uint64_t position = 0;
  uint64_t seed = 0;
  // All but the update's and the audio's.
  std::vector<Entry> entries;
  std::vector<Entry> audio;
  std::optional<OnUpdate> untold_update;
};

uint64_t Checksum(std::string_view bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

template <typename... Parts>
absl::Status Damaged(const Parts&... why) {
  return absl::InvalidArgumentError(absl::StrCat("the checkpoint is damaged: ", why...));
}

// The state's elements as float32 values, if that loses nothing.
std::optional<std::vector<float>> AsFloat32(std::span<const float> words, DataType type) {
  std::vector<float> values = WordsToFloats(words, type);
  const auto is_small = [](float value) { return std::fabs(value) <= kMaxExactInteger; };
  const std::vector<float> back = FloatsToWords(values, type);
  if (!std::ranges::equal(std::as_bytes(std::span(back)), std::as_bytes(words)) ||
      (!IsFloat(type) && !std::ranges::all_of(values, is_small))) {
    return std::nullopt;
  }
  return values;
}

// Calls `visit(kind, name, values)` for each part of `memory`. State comes as the engine holds it.
template <typename Memory, typename Visit>
void ForEachEntry(const ServedModel& model, Memory& memory, Visit visit) {
  const ModelInfo& info = model.info();
  for (const StateSpec& spec : info.state) {
    visit(Kind::kState, spec.name,
          std::span(memory.state).subspan(spec.offset, WordCount(spec.type, spec.shape)));
  }
  for (size_t i = 0; i < memory.samples.size(); ++i) {
    visit(Kind::kSamples, model.stages->buffers[i].name, std::span(memory.samples[i]));
  }
  for (size_t i = 0; i < memory.overlaps.size(); ++i) {
    visit(Kind::kOverlap, model.stages->overlaps[i].name, std::span(memory.overlaps[i]));
  }
}

size_t EntryCount(const ServedModel& model) {
  const StageGraph* stages = model.stages.get();
  return model.info().state.size() +
         (stages == nullptr ? 0 : stages->buffers.size() + stages->overlaps.size());
}

const Entry* FindEntry(std::span<const Entry> entries, Kind kind, std::string_view name) {
  const auto found = std::ranges::find_if(
      entries, [&](const Entry& entry) { return entry.kind == kind && entry.name == name; });
  return found == entries.end() ? nullptr : &*found;
}

// Makes room for the partial hop that the first framed input has, which all must share. What a
// pipeline's buffers hold follows from its position.
absl::Status SizeSamples(const ServedModel& model, const Contents& contents, StreamMemory& memory) {
  if (!model.framed()) return absl::OkStatus();
  if (model.is_pipeline()) {
    Counts counts;
    model.stages->CountAfter(memory.position, counts);
    for (size_t i = 0; i < memory.samples.size(); ++i) {
      memory.samples[i].resize(counts.held[i], model.stages->buffers[i].fill);
    }
    return absl::OkStatus();
  }
  const FramedInput& first = model.framed_inputs.front();
  const std::string& name = model.info().inputs[first.input].name;
  const Entry* entry = FindEntry(contents.entries, Kind::kSamples, name);
  const int64_t values = entry == nullptr ? 0 : entry->values.size() / sizeof(float);
  const int64_t partial = (values - std::ssize(memory.samples.front())) / first.channels;
  if (partial < 0 || (partial >= first.frame.hop && !contents.untold_update)) {
    return Damaged("it holds ", values, " values for framed input ", Quoted(name));
  }
  for (size_t i = 0; i < memory.samples.size(); ++i) {
    memory.samples[i].resize(memory.samples[i].size() + partial * model.framed_inputs[i].channels);
  }
  return absl::OkStatus();
}

absl::Status Fill(const Entry* entry, const std::string& name, std::span<float> values,
                  bool may_be_infinite = false) {
  if (entry == nullptr) return Damaged("it lacks ", Quoted(name));
  if (entry->values.size() != values.size_bytes()) {
    return Damaged(Quoted(name), " has ", entry->values.size() / sizeof(float),
                   " values; expected ", values.size());
  }
  std::ranges::copy(entry->values, reinterpret_cast<char*>(values.data()));
  const auto is_nan = [](float value) { return std::isnan(value); };
  const bool is_sound = may_be_infinite ? std::ranges::none_of(values, is_nan) : AllFinite(values);
  return is_sound ? absl::OkStatus() : Damaged(Quoted(name), " holds NaN or infinity");
}

// From an entry of either kind.
absl::Status FillWords(const Entry* entry, const StateSpec& spec, std::span<float> words) {
  if (!IsExact(spec.type)) return Fill(entry, spec.name, words, spec.starts_infinite);
  if (entry == nullptr || entry->kind == Kind::kState) {
    std::vector<float> values(words.size() / 2);
    absl::Status status = Fill(entry, spec.name, values, spec.starts_infinite);
    std::ranges::copy(FloatsToWords(values, spec.type), words.begin());
    return status;
  }
  if (entry->values.size() != words.size_bytes()) {
    return Damaged(Quoted(spec.name), " has ", entry->values.size(), " bytes; expected ",
                   words.size_bytes());
  }
  std::ranges::copy(entry->values, reinterpret_cast<char*>(words.data()));
  for (size_t i = 0; i < words.size(); i += 2) {
    const Datum datum = ReadDatum(DataType::kInt64, &words[i]);
    const bool is_sound = !IsFloat(spec.type)    ? datum == ReadDatum(spec.type, &words[i])
                          : spec.starts_infinite ? !std::isnan(DoubleOf(datum))
                                                 : std::isfinite(DoubleOf(datum));
    if (!is_sound) return Damaged(Quoted(spec.name), " holds a value that it cannot have");
  }
  return absl::OkStatus();
}

// A pipeline that restarts may have more or fewer signals of audio, whose history comes last.
absl::Status FillAudio(const ServedModel& model, const Contents& contents, bool restarts,
                       CallerAudio& audio) {
  if (contents.audio.empty()) return absl::OkStatus();
  const Entry* format = FindEntry(contents.audio, Kind::kAudio, kAudioFormat);
  const Entry* history = FindEntry(contents.audio, Kind::kAudio, kAudioHistory);
  if (format == nullptr || history == nullptr || contents.audio.size() != 2) {
    return Damaged("its entries for audio are not a format and a history");
  }
  ByteReader reader(format->values);
  audio = {.rate = reader.Read<int64_t>(),
           .channels = reader.Read<int64_t>(),
           .encoding = static_cast<Encoding>(std::min<uint64_t>(reader.Read<uint64_t>(), 255)),
           .taken = reader.Read<int64_t>()};
  if (!reader.finished() || !IsPossible(model, audio)) {
    return Damaged("its audio is of a format that the model does not take");
  }
  const size_t size = HistorySize(model, audio.rate);
  audio.history.resize(restarts ? history->values.size() / sizeof(float) : size);
  absl::Status status = Fill(history, std::string(kAudioHistory), audio.history);
  audio.history.resize(size);
  return status;
}

// Returns what lies between the format number and the checksum.
absl::StatusOr<std::string_view> Unwrap(std::string_view checkpoint) {
  ByteReader reader(checkpoint);
  if (reader.Bytes(kMagic.size()) != kMagic) return Damaged("it does not start with RNCK");
  const auto format = reader.Read<uint32_t>();
  constexpr size_t kHead = kMagic.size() + sizeof format;
  if (checkpoint.size() < kHead + sizeof(uint64_t)) return Damaged("it is cut short");
  const std::string_view covered = checkpoint.substr(0, checkpoint.size() - sizeof(uint64_t));
  if (ByteReader(checkpoint.substr(covered.size())).Read<uint64_t>() != Checksum(covered)) {
    return Damaged("its checksum does not match");
  }
  if (format < 1 || format > kFormat) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the checkpoint has format ", format, "; this release reads formats 1 to ", kFormat));
  }
  return covered.substr(kHead);
}

std::string_view NameOf(OnUpdate update) { return kOnUpdateNames[static_cast<size_t>(update)]; }

absl::StatusOr<Contents> Parse(std::string_view checkpoint) {
  const absl::StatusOr<std::string_view> body = Unwrap(checkpoint);
  if (!body.ok()) return body.status();
  ByteReader reader(*body);
  Contents contents{.fingerprint = reader.Counted(),
                    .next_sequence = reader.Read<uint64_t>(),
                    .position = reader.Read<uint64_t>(),
                    .seed = reader.Read<uint64_t>()};
  const auto count = reader.Read<uint32_t>();
  if (count > kMostEntries) return Damaged("it has ", count, " entries");
  for (uint32_t i = 0; i < count && !reader.overran(); ++i) {
    const Entry entry = {reader.Read<Kind>(), reader.Counted(), reader.Counted(sizeof(float))};
    (entry.kind == Kind::kAudio ? contents.audio : contents.entries).push_back(entry);
  }
  if (!reader.finished()) return Damaged("its entries do not fill it exactly");
  if (contents.entries.empty()) return contents;
  const Entry last = contents.entries.back();
  for (const OnUpdate update : {OnUpdate::kRestart, OnUpdate::kKeep}) {
    if (last.kind != Kind::kUpdate || last.name != NameOf(update) || !last.values.empty()) continue;
    contents.untold_update = update;
    contents.entries.pop_back();
  }
  return contents;
}

// A new stream's memory, at the checkpoint's place.
StreamMemory InitialMemory(const ServedModel& model, const Contents& contents) {
  StreamMemory memory = *NewMemory(model, contents.seed, {});
  memory.next_sequence = contents.next_sequence;
  memory.position = contents.position;
  memory.untold_update = contents.untold_update;
  return memory;
}

// Returns how many entries that took. An earlier release may have carried less of the same model,
// and what it did not stays at its initial value.
absl::StatusOr<size_t> FillState(const ServedModel& model, const Contents& contents,
                                 StreamState& state) {
  const bool is_same_model = model.HasFingerprint(contents.fingerprint);
  size_t taken = 0;
  for (const StateSpec& spec : model.info().state) {
    const Entry* entry = FindEntry(contents.entries, Kind::kState, spec.name);
    if (entry == nullptr && IsExact(spec.type))
      entry = FindEntry(contents.entries, Kind::kExactState, spec.name);
    const bool may_lack = spec.output.empty() || contents.fingerprint != model.fingerprint;
    if (entry == nullptr && is_same_model && may_lack) continue;
    const auto words = std::span(state).subspan(spec.offset, WordCount(spec.type, spec.shape));
    if (absl::Status status = FillWords(entry, spec, words); !status.ok()) {
      return status;
    }
    ++taken;
  }
  for (const auto& [name, places] : model.info().former_state) {
    const Entry* entry = FindEntry(contents.entries, Kind::kState, name);
    if (entry == nullptr || !is_same_model) continue;
    std::vector<float> values(places.size());
    if (absl::Status status = Fill(entry, name, values); !status.ok()) return status;
    const std::vector<StateSpec>& specs = model.info().state;
    const DataType type =
        std::ranges::upper_bound(specs, places[0], {}, &StateSpec::offset)[-1].type;
    const std::vector<float> words = FloatsToWords(values, type);
    const size_t each = WordsPerElement(type);
    for (size_t i = 0; i < words.size(); ++i) state[places[i / each] + i % each] = words[i];
    ++taken;
  }
  return taken;
}

absl::StatusOr<StreamMemory> WholeMemory(const ServedModel& model, const Contents& contents) {
  StreamMemory memory = InitialMemory(model, contents);
  const absl::StatusOr<size_t> state_entries = FillState(model, contents, memory.state);
  if (!state_entries.ok()) return state_entries.status();
  const size_t expected = EntryCount(model) - model.info().state.size() + *state_entries;
  if (contents.entries.size() != expected) {
    return Damaged("it has ", contents.entries.size(), " entries; expected ", expected);
  }
  absl::Status status = SizeSamples(model, contents, memory);
  status.Update(FillAudio(model, contents, /*restarts=*/false, memory.audio));
  ForEachEntry(model, memory, [&](Kind kind, const std::string& name, std::span<float> values) {
    if (!status.ok() || kind == Kind::kState) return;
    status = Fill(FindEntry(contents.entries, kind, name), name, values);
  });
  if (!status.ok()) return status;
  return memory;
}

// Whatever is not a model's comes along if it has the same name and size, so that no sample is
// lost, and a segment that has started ends.
absl::StatusOr<StreamMemory> RestartedPipeline(const ServedModel& model, const Contents& contents) {
  StreamMemory memory = InitialMemory(model, contents);
  SizeSamples(model, contents, memory).IgnoreError();
  auto spec = model.info().state.begin();
  ForEachEntry(model, memory, [&](Kind kind, const std::string& name, std::span<float> values) {
    const Entry* entry = FindEntry(contents.entries, kind, name);
    if (entry == nullptr) entry = FindEntry(contents.entries, Kind::kExactState, name);
    std::vector<float> old(values.size());
    const absl::Status status =
        kind == Kind::kState ? FillWords(entry, *spec++, old) : Fill(entry, name, old);
    if (status.ok()) std::ranges::copy(old, values.begin());
  });
  RestartModels(model, memory);
  return memory;
}

// What a framed input was to the checkpoint's writer. InputMismatch has shown that it had one.
const Origin::Input& WrittenInput(const ServedModel& model, size_t framed, const Origin& writer) {
  const std::vector<Origin::Input>& inputs = model.origin.inputs;
  return *writer.Counterpart(inputs[model.framed_inputs[framed].input], inputs.size());
}

// Only the samples come along: those that wait for their hop, and as many before them as both the
// old window and the new one reach back. From frames of 4:2 to 6:3, [a b | c] becomes [0 a b | c].
absl::StatusOr<StreamMemory> RestartedMemory(const ServedModel& model, const Contents& contents,
                                             const Origin& writer) {
  StreamMemory memory = InitialMemory(model, contents);
  for (size_t i = 0; i < memory.samples.size(); ++i) {
    const Origin::Input& input = WrittenInput(model, i, writer);
    const Entry* entry = FindEntry(contents.entries, Kind::kSamples, input.name);
    std::vector<float> old(entry == nullptr ? 0 : entry->values.size() / sizeof(float));
    if (absl::Status status = Fill(entry, input.name, old); !status.ok()) return status;
    const int64_t channels = model.framed_inputs[i].channels;
    const int64_t waiting = std::ssize(old) / channels - (input.window - input.hop);
    if (waiting < 0 || std::ssize(old) % channels != 0 ||
        (i > 0 && waiting != PartialHop(model, memory))) {
      return Damaged("it holds ", old.size(), " values for framed input ", Quoted(input.name));
    }
    std::vector<float>& samples = memory.samples[i];
    samples.resize(samples.size() + waiting * channels);
    std::copy_n(old.rbegin(), std::min(old.size(), samples.size()), samples.rbegin());
  }
  return memory;
}

}  // namespace

std::string WriteCheckpoint(const ServedModel& model, const StreamMemory& memory) {
  size_t size = 80 + model.fingerprint.size();
  ForEachEntry(model, memory, [&](Kind, const std::string& name, std::span<const float> values) {
    size += 16 + name.size() + values.size_bytes();
  });
  const CallerAudio& audio = memory.audio;
  std::string out;
  out.reserve(size + audio.history.size() * sizeof(float) + (audio.is_converted() ? 80 : 0));
  out.append(kMagic);
  Append(out, uint32_t{1});
  AppendCounted(out, model.fingerprint);
  Append(out, memory.next_sequence);
  Append(out, memory.position);
  Append(out, memory.seed);
  Append(out, static_cast<uint32_t>(EntryCount(model) + (audio.is_converted() ? 2 : 0) +
                                    (memory.untold_update ? 1 : 0)));
  const auto append = [&](Kind kind, std::string_view name, std::span<const float> values) {
    Append(out, kind);
    AppendCounted(out, name);
    AppendCounted(out, values);
  };
  auto spec = model.info().state.begin();
  ForEachEntry(model, memory, [&](Kind kind, std::string_view name, std::span<const float> words) {
    const DataType type = kind == Kind::kState ? spec++->type : DataType::kFloat32;
    if (!IsExact(type)) return append(kind, name, words);
    if (const auto values = AsFloat32(words, type)) return append(kind, name, *values);
    out[kMagic.size()] = kFormat;
    append(Kind::kExactState, name, words);
  });
  if (audio.is_converted()) {
    out[kMagic.size()] = kFormat;
    const std::array format = {audio.rate, audio.channels, static_cast<int64_t>(audio.encoding),
                               audio.taken};
    append(Kind::kAudio, kAudioFormat, std::bit_cast<std::array<float, 8>>(format));
    append(Kind::kAudio, kAudioHistory, audio.history);
  }
  if (memory.untold_update) append(Kind::kUpdate, NameOf(*memory.untold_update), {});
  Append(out, Checksum(out));
  return out;
}

absl::StatusOr<StreamMemory> ReadCheckpoint(const ServedModel& model, std::string_view checkpoint) {
  const absl::StatusOr<Contents> contents = Parse(checkpoint);
  if (!contents.ok()) return contents.status();
  if (!model.HasFingerprint(contents->fingerprint)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the checkpoint is for other weights or settings: it has fingerprint ",
                     Quoted(contents->fingerprint), ", and version ", model.version, " of model ",
                     Quoted(model.name), " has '", model.fingerprint,
                     "'. Serve the version that wrote it, or open a new stream"));
  }
  return WholeMemory(model, *contents);
}

absl::StatusOr<StreamMemory> ResumeFromCheckpoint(const ServedModel& model,
                                                  std::string_view checkpoint, const Resume& resume,
                                                  std::optional<OnUpdate> update) {
  const absl::StatusOr<Contents> contents = Parse(checkpoint);
  if (!contents.ok()) return contents.status();
  if (!update) return WholeMemory(model, *contents);
  if (resume.next_answer < contents->next_sequence) {
    return absl::InvalidArgumentError(absl::StrCat("next_answer is ", resume.next_answer,
                                                   "; expected at least the checkpoint's ",
                                                   contents->next_sequence));
  }
  const bool keeps = update == OnUpdate::kKeep;
  const Origin& writer = resume.origin && !keeps ? *resume.origin : model.origin;
  absl::StatusOr<StreamMemory> memory = keeps ? WholeMemory(model, *contents)
                                        : model.is_pipeline()
                                            ? RestartedPipeline(model, *contents)
                                            : RestartedMemory(model, *contents, writer);
  if (!memory.ok()) return memory;
  if (absl::Status status = FillAudio(model, *contents, !keeps, memory->audio); !status.ok())
    return status;
  // A restart that has not been told of matters more than what follows it.
  if (memory->untold_update != OnUpdate::kRestart) memory->untold_update = update;
  if (resume.next_answer > memory->next_sequence) {
    memory->replay = {.until = resume.next_answer,
                      .runs = keeps || model.is_pipeline(),
                      .restarts_models = !keeps && model.is_pipeline()};
    if (model.framed()) memory->replay->hop = WrittenInput(model, 0, writer).hop;
  }
  return memory;
}

bool HasEntriesFor(const ServedModel& model, std::string_view checkpoint) {
  const absl::StatusOr<Contents> contents = Parse(checkpoint);
  return contents.ok() && WholeMemory(model, *contents).ok();
}

std::string_view CheckpointFingerprint(std::string_view checkpoint) {
  ByteReader reader(checkpoint);
  reader.Bytes(kMagic.size() + sizeof kFormat);
  return reader.Counted();
}

uint64_t CheckpointNextSequence(std::string_view checkpoint) {
  ByteReader reader(checkpoint);
  reader.Bytes(kMagic.size() + sizeof kFormat);
  reader.Counted();
  return reader.Read<uint64_t>();
}

}  // namespace runnel

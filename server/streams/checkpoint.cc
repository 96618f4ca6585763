#include "server/streams/checkpoint.h"

#include <absl/strings/str_cat.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>

#include "server/streams/inputs.h"

namespace runnel {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "RNCK";
constexpr uint32_t kFormat = 1;

enum class Kind : uint8_t { kState = 1, kSamples = 2, kOverlap = 3 };

template <typename T>
void Append(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// A count, and then the elements.
template <typename Range>
void AppendCounted(std::string& out, const Range& range) {
  Append(out, static_cast<uint32_t>(range.size()));
  out.append(reinterpret_cast<const char*>(range.data()), std::span(range).size_bytes());
}

// Reading past the end gives zeros and empty texts, and is remembered.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::string_view Bytes(size_t size) {
    overran_ |= size > rest_.size();
    if (overran_) return {};
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }
  template <typename T>
  T Read() {
    T value{};
    const std::string_view bytes = Bytes(sizeof value);
    std::ranges::copy(bytes, reinterpret_cast<char*>(&value));
    return value;
  }
  std::string_view Counted(size_t element_size = 1) {
    return Bytes(Read<uint32_t>() * element_size);
  }
  bool finished() const { return rest_.empty() && !overran_; }

 private:
  std::string_view rest_;
  bool overran_ = false;
};

struct Entry {
  Kind kind;
  std::string_view name;
  std::string_view values;
};

uint64_t Checksum(std::string_view bytes) { return XXH64(bytes.data(), bytes.size(), 0); }

template <typename... Parts>
absl::Status Damaged(const Parts&... why) {
  return absl::InvalidArgumentError(absl::StrCat("the checkpoint is damaged: ", why...));
}

// Calls `visit(kind, name, values)` for each part of `memory`.
template <typename Memory, typename Visit>
void ForEachEntry(const ServedModel& model, Memory& memory, Visit visit) {
  const ModelInfo& info = model.info();
  for (const StateSpec& spec : info.state) {
    visit(Kind::kState, spec.name,
          std::span(memory.state).subspan(spec.offset, ElementCount(spec.shape)));
  }
  for (size_t i = 0; i < memory.samples.size(); ++i) {
    visit(Kind::kSamples, info.inputs[model.framed_inputs[i].input].name,
          std::span(memory.samples[i]));
  }
  for (size_t i = 0; i < memory.overlaps.size(); ++i) {
    visit(Kind::kOverlap, info.outputs[model.overlapped_outputs[i].output].name,
          std::span(memory.overlaps[i]));
  }
}

size_t EntryCount(const ServedModel& model) {
  return model.info().state.size() + model.framed_inputs.size() + model.overlapped_outputs.size();
}

const Entry* FindEntry(std::span<const Entry> entries, Kind kind, std::string_view name) {
  const auto found = std::ranges::find_if(
      entries, [&](const Entry& entry) { return entry.kind == kind && entry.name == name; });
  return found == entries.end() ? nullptr : &*found;
}

// Makes room for the partial hop that the first framed input has, which all must share.
absl::Status SizeSamples(const ServedModel& model, std::span<const Entry> entries,
                         StreamMemory& memory) {
  if (!model.framed()) return absl::OkStatus();
  const FramedInput& first = model.framed_inputs.front();
  const std::string& name = model.info().inputs[first.input].name;
  const Entry* entry = FindEntry(entries, Kind::kSamples, name);
  const int64_t values = entry == nullptr ? 0 : entry->values.size() / sizeof(float);
  const int64_t partial = (values - std::ssize(memory.samples.front())) / first.channels;
  if (partial < 0 || partial >= first.frame.hop) {
    return Damaged("it holds ", values, " values for framed input ", Quoted(name));
  }
  for (size_t i = 0; i < memory.samples.size(); ++i) {
    memory.samples[i].resize(memory.samples[i].size() + partial * model.framed_inputs[i].channels);
  }
  return absl::OkStatus();
}

absl::Status Fill(const Entry* entry, const std::string& name, std::span<float> values) {
  if (entry == nullptr) return Damaged("it lacks ", Quoted(name));
  if (entry->values.size() != values.size_bytes()) {
    return Damaged(Quoted(name), " has ", entry->values.size() / sizeof(float),
                   " values; expected ", values.size());
  }
  std::ranges::copy(entry->values, reinterpret_cast<char*>(values.data()));
  return AllFinite(values) ? absl::OkStatus() : Damaged(Quoted(name), " holds NaN or infinity");
}

// Returns what lies between the format number and the checksum.
absl::StatusOr<std::string_view> Unwrap(std::string_view checkpoint) {
  Reader reader(checkpoint);
  if (reader.Bytes(kMagic.size()) != kMagic) return Damaged("it does not start with RNCK");
  const auto format = reader.Read<uint32_t>();
  constexpr size_t kHead = kMagic.size() + sizeof format;
  if (checkpoint.size() < kHead + sizeof(uint64_t)) return Damaged("it is cut short");
  const std::string_view covered = checkpoint.substr(0, checkpoint.size() - sizeof(uint64_t));
  if (Reader(checkpoint.substr(covered.size())).Read<uint64_t>() != Checksum(covered)) {
    return Damaged("its checksum does not match");
  }
  if (format != kFormat) {
    return absl::FailedPreconditionError(absl::StrCat("the checkpoint has format ", format,
                                                      "; this release reads format ", kFormat));
  }
  return covered.substr(kHead);
}

}  // namespace

std::string WriteCheckpoint(const ServedModel& model, const StreamMemory& memory) {
  size_t size = 64 + model.fingerprint.size();
  ForEachEntry(model, memory, [&](Kind, const std::string& name, std::span<const float> values) {
    size += 16 + name.size() + values.size_bytes();
  });
  std::string out;
  out.reserve(size);
  out.append(kMagic);
  Append(out, kFormat);
  AppendCounted(out, model.fingerprint);
  Append(out, memory.next_sequence);
  Append(out, memory.position);
  Append(out, memory.seed);
  Append(out, static_cast<uint32_t>(EntryCount(model)));
  ForEachEntry(model, memory,
               [&](Kind kind, const std::string& name, std::span<const float> values) {
                 Append(out, kind);
                 AppendCounted(out, name);
                 AppendCounted(out, values);
               });
  Append(out, Checksum(out));
  return out;
}

absl::StatusOr<StreamMemory> ReadCheckpoint(const ServedModel& model, std::string_view checkpoint) {
  const absl::StatusOr<std::string_view> body = Unwrap(checkpoint);
  if (!body.ok()) return body.status();
  Reader reader(*body);
  if (const std::string_view fingerprint = reader.Counted(); fingerprint != model.fingerprint) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the checkpoint is for other weights or settings: it has fingerprint ", Quoted(fingerprint),
        ", and version ", model.version, " of model ", Quoted(model.name), " has '",
        model.fingerprint, "'. Serve the version that wrote it, or open a new stream"));
  }
  const auto next_sequence = reader.Read<uint64_t>();
  const auto position = reader.Read<uint64_t>();
  absl::StatusOr<StreamMemory> memory = NewMemory(model, reader.Read<uint64_t>(), {});
  if (!memory.ok()) return memory;
  memory->next_sequence = next_sequence;
  memory->position = position;

  std::vector<Entry> entries(EntryCount(model));
  if (const auto count = reader.Read<uint32_t>(); count != entries.size()) {
    return Damaged("it has ", count, " entries; expected ", entries.size());
  }
  for (Entry& entry : entries) {
    entry = {reader.Read<Kind>(), reader.Counted(), reader.Counted(sizeof(float))};
  }
  if (!reader.finished()) return Damaged("its entries do not fill it exactly");

  absl::Status status = SizeSamples(model, entries, *memory);
  ForEachEntry(model, *memory, [&](Kind kind, const std::string& name, std::span<float> values) {
    if (status.ok()) status = Fill(FindEntry(entries, kind, name), name, values);
  });
  if (!status.ok()) return status;
  return memory;
}

std::string_view CheckpointFingerprint(std::string_view checkpoint) {
  Reader reader(checkpoint);
  reader.Bytes(kMagic.size() + sizeof kFormat);
  return reader.Counted();
}

}  // namespace runnel

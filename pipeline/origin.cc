#include "pipeline/origin.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <xxhash.h>

#include <algorithm>
#include <set>

#include "engine/wording.h"
#include "pipeline/bytes.h"
#include "pipeline/inputs.h"
#include "pipeline/served_model.h"
#include "pipeline/stages/stage.h"

namespace runnel {
namespace {

constexpr uint8_t kOriginFormat = 1;
constexpr uint32_t kMostInputs = 65'536;
constexpr int64_t kLongestWindow = int64_t{1} << 30;

// Replicas of different releases compare these digests, so their texts must never change.
template <typename Lines>
uint64_t Digest(const Lines& lines) {
  const std::string text = absl::StrJoin(lines, "\n");
  return XXH64(text.data(), text.size(), 0);
}

std::string TensorLine(const char* kind, const std::string& name, DataType type,
                       const Shape& shape) {
  return absl::StrCat(kind, " ", name.size(), ":", name, " ", static_cast<int>(type), " ",
                      absl::StrJoin(shape, ","));
}

uint64_t LayoutDigest(const ServedModel& model) {
  const ModelInfo& info = model.info();
  std::set<std::string> lines;
  for (const StateSpec& state : info.state) {
    lines.insert(TensorLine("state", state.name, state.type, state.shape));
  }
  if (model.stages == nullptr) return Digest(lines);
  for (const BufferSpec& buffer : model.stages->buffers) {
    lines.insert(TensorLine("samples", buffer.name, DataType::kFloat32, buffer.layout));
  }
  for (const BufferSpec& sums : model.stages->overlaps) {
    lines.insert(TensorLine("overlap", sums.name, DataType::kFloat32, sums.layout));
  }
  return Digest(lines);
}

uint64_t SignatureDigest(const ServedModel& model) {
  std::vector<std::string> lines = {model.fingerprint, absl::StrCat(model.sample_rate)};
  for (const TensorSpec& spec : model.info().inputs) {
    lines.push_back(TensorLine("input", spec.name, spec.type, spec.shape));
  }
  for (const TensorSpec& spec : model.info().outputs) {
    lines.push_back(TensorLine("output", spec.name, spec.type, spec.shape));
  }
  return Digest(lines);
}

std::string InputText(const Origin::Input& input) {
  if (input.hop > 0) return absl::StrCat("samples with a channel count of ", input.shape.front());
  return absl::StrCat(std::string(TypeName(input.type)), " ", ShapeText(input.shape));
}

bool CouldFeed(const Origin::Input& from, const Origin::Input& to) {
  if ((from.hop > 0) != (to.hop > 0)) return false;
  if (from.hop == 0 && from.type != to.type) return false;
  return std::ranges::equal(from.shape, to.shape, [](int64_t a, int64_t b) {
    return a == b || a == kAnySize || b == kAnySize;
  });
}

std::optional<Origin::Input> ReadInput(ByteReader& reader) {
  Origin::Input input{.name = std::string(reader.Counted()),
                      .type = static_cast<DataType>(reader.Read<uint8_t>()),
                      .unused = reader.Read<uint8_t>() != 0,
                      .window = reader.Read<int64_t>(),
                      .hop = reader.Read<int64_t>()};
  const std::string_view shape = reader.Counted(sizeof(int64_t));
  input.shape.resize(shape.size() / sizeof(int64_t));
  std::ranges::copy(shape, reinterpret_cast<char*>(input.shape.data()));
  if (reader.overran() || input.hop < 0 || input.hop > input.window ||
      input.window > kLongestWindow) {
    return std::nullopt;
  }
  if (input.hop > 0 && (input.shape.size() != 1 || input.shape.front() < 1)) return std::nullopt;
  return input;
}

}  // namespace

const Origin::Input* Origin::Counterpart(const Input& input, size_t count) const {
  if (inputs.size() == 1 && count == 1) return &inputs.front();
  const auto found = std::ranges::find(inputs, input.name, &Input::name);
  return found == inputs.end() ? nullptr : &*found;
}

Origin OriginOf(const ServedModel& model) {
  const ModelInfo& info = model.info();
  Origin origin{.weights = info.weights_fingerprint,
                .layout = LayoutDigest(model),
                .signature = SignatureDigest(model),
                .sample_rate = model.sample_rate,
                .unscaled = model.unscaled};
  for (const TensorSpec& spec : info.inputs) {
    origin.inputs.push_back(
        {.name = spec.name, .type = spec.type, .unused = spec.unused, .shape = spec.shape});
  }
  for (const FramedInput& framed : model.framed_inputs) {
    Origin::Input& input = origin.inputs[framed.input];
    input.window = framed.frame.window;
    input.hop = framed.frame.hop;
    input.shape = {framed.channels};
  }
  return origin;
}

std::string WriteOrigin(const Origin& origin) {
  std::string out;
  Append(out, kOriginFormat);
  AppendCounted(out, origin.weights);
  Append(out, origin.layout);
  Append(out, origin.signature);
  Append(out, origin.sample_rate);
  Append(out, static_cast<uint8_t>(origin.unscaled));
  Append(out, static_cast<uint32_t>(origin.inputs.size()));
  for (const Origin::Input& input : origin.inputs) {
    AppendCounted(out, input.name);
    Append(out, static_cast<uint8_t>(input.type));
    Append(out, static_cast<uint8_t>(input.unused));
    Append(out, input.window);
    Append(out, input.hop);
    AppendCounted(out, input.shape);
  }
  return out;
}

std::optional<Origin> ReadOrigin(std::string_view bytes) {
  ByteReader reader(bytes);
  if (reader.Read<uint8_t>() != kOriginFormat) return std::nullopt;
  Origin origin{.weights = std::string(reader.Counted()),
                .layout = reader.Read<uint64_t>(),
                .signature = reader.Read<uint64_t>(),
                .sample_rate = reader.Read<int64_t>(),
                .unscaled = reader.Read<uint8_t>() != 0};
  const auto count = reader.Read<uint32_t>();
  if (count > kMostInputs) return std::nullopt;
  while (origin.inputs.size() < count) {
    std::optional<Origin::Input> input = ReadInput(reader);
    if (!input) return std::nullopt;
    origin.inputs.push_back(*std::move(input));
  }
  if (!reader.finished()) return std::nullopt;
  return origin;
}

std::string InputMismatch(const Origin& from, const Origin& to) {
  if (from.sample_rate != 0 && to.sample_rate != 0 && from.sample_rate != to.sample_rate) {
    return absl::StrCat("it takes audio at ", to.sample_rate, " Hz, and the stream has ",
                        from.sample_rate);
  }
  if (from.unscaled != to.unscaled)
    return absl::StrCat("it takes audio in another range; see ", Mention(setting::kUnscaled));
  for (const Origin::Input& input : to.inputs) {
    if (input.unused && input.hop == 0) continue;
    const Origin::Input* sent = from.Counterpart(input, to.inputs.size());
    if (sent == nullptr) {
      return absl::StrCat("it needs input ", Quoted(input.name), ", which the stream lacks");
    }
    if (!CouldFeed(*sent, input)) {
      return absl::StrCat("its input ", Quoted(input.name), " takes ", InputText(input),
                          ", which is not what the stream sends");
    }
  }
  for (const Origin::Input& sent : from.inputs) {
    if (sent.unused || to.Counterpart(sent, from.inputs.size()) != nullptr) continue;
    return absl::StrCat("it has no input ", Quoted(sent.name), ", which the stream sends");
  }
  return "";
}

}  // namespace runnel

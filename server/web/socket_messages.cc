#include "server/web/socket_messages.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "formats/json.h"
#include "pipeline/audio/samples.h"
#include "pipeline/inputs.h"
#include "server/web/json_input.h"

namespace runnel {
namespace {

// The shape of a flat list of `count` elements: [3,4] for 12 that are to fill [any,4]. What does
// not fit stays flat, for the stream layer to refuse.
Shape ShapeFor(const ServedModel& model, size_t input, int64_t count) {
  if (const FramedInput* framed = model.FindFramed(input)) {
    if (framed->channels == 1 || count % framed->channels != 0) return {count};
    return {count / framed->channels, framed->channels};
  }
  const TensorSpec& spec = model.info().inputs[input];
  Shape shape = spec.shape;
  std::ranges::replace(shape, kAnySize, 1);
  std::optional<size_t> free;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (spec.shape[axis] != kAnySize) continue;
    if (!free || std::cmp_not_equal(*free, spec.time_axis.value_or(-1))) free = axis;
  }
  if (free) shape[*free] = count / std::max<int64_t>(ElementCount(shape), 1);
  return ElementCount(shape) == count ? shape : Shape{count};
}

absl::Status ReadInputs(const ServedModel& model, const nlohmann::json& inputs, Encoding encoding,
                        SocketRequest& request) {
  const std::vector<TensorSpec>& specs = model.info().inputs;
  if (!inputs.is_object()) {
    return absl::InvalidArgumentError("inputs must be an object with lists for " +
                                      TensorNames(specs));
  }
  request.encoding = model.framed() ? encoding : Encoding::kFloat32;
  request.tensors.reserve(specs.size());
  for (const auto& each : inputs.items()) {
    const std::optional<size_t> input = FindTensor(specs, each.key());
    if (!input) {
      return absl::InvalidArgumentError(
          absl::StrCat("unknown input ", Quoted(each.key()), "; expected ", TensorNames(specs)));
    }
    const DataType type = model.FindFramed(*input) ? TypeOf(encoding) : specs[*input].type;
    absl::StatusOr<Tensor> tensor = ReadJsonTensor(each.value(), type, each.key());
    if (!tensor.ok()) return tensor.status();
    if (tensor->shape.size() <= 1)
      tensor->shape = ShapeFor(model, *input, ElementCount(tensor->shape));
    request.inputs.push_back(
        {specs[*input].name, request.tensors.emplace_back(*std::move(tensor)).view()});
  }
  return absl::OkStatus();
}

// Throws on a value of the wrong type.
std::optional<SocketClose> ReadCommand(const ServedModel& model, const nlohmann::json& command,
                                       Encoding encoding, SocketRequest& request) {
  std::optional<SocketClose> close;
  if (command.value("close", false)) {
    close = {command.value("pad", model.is_pipeline()), command.value("checkpoint", false)};
    request.refusal = close->pads ? CheckKeys(command, {"close", "pad", "checkpoint", "inputs"})
                                  : CheckKeys(command, {"close", "pad", "checkpoint"});
  } else if (command.value("reset", false)) {
    request.action = Action::kReset;
    request.refusal = CheckKeys(command, {"reset"});
  } else if (command.contains("inputs")) {
    request.refusal = CheckKeys(command, {"inputs"});
  } else {
    request.refusal = absl::InvalidArgumentError(
        command.contains("checkpoint")
            ? "a checkpoint can only be the first message of a URL with resume=true"
            : R"(expected samples in a binary message, or {"inputs": {...}}, {"reset": true} or {"close": true})");
  }
  if (request.refusal.ok() && command.contains("inputs")) {
    request.refusal = ReadInputs(model, command["inputs"], encoding, request);
  }
  if (!request.refusal.ok()) return std::nullopt;
  if (close) request.action = Action::kPad;
  return close;
}

}  // namespace

void ReadBinaryMessage(const ServedModel& model, Encoding encoding, SocketRequest& request) {
  const std::vector<TensorSpec>& specs = model.info().inputs;
  const size_t input = model.framed()
                           ? model.framed_inputs[0].input
                           : std::ranges::find(specs, false, &TensorSpec::unused) - specs.begin();
  if (input == specs.size()) return;
  const bool is_samples = model.framed() || encoding != Encoding::kFloat32;
  const DataType type = is_samples ? TypeOf(encoding) : specs[input].type;
  const auto bytes = std::as_bytes(std::span(request.message.bytes()));
  request.encoding = encoding;
  request.shape = ShapeFor(model, input, static_cast<int64_t>(bytes.size() / ByteSize(type)));
  request.inputs.push_back({specs[input].name, {type, request.shape, bytes}});
}

std::optional<SocketClose> ReadTextMessage(const ServedModel& model, Encoding encoding,
                                           const std::shared_ptr<MemoryBudget>& budget,
                                           SocketRequest& request) {
  const absl::StatusOr<JsonObject> command = ParseJsonObject(request.message.bytes(), budget);
  request.refusal = command.status();
  try {
    if (command.ok()) return ReadCommand(model, command->value, encoding, request);
  } catch (const nlohmann::json::type_error&) {
    request.refusal =
        absl::InvalidArgumentError("close, pad, checkpoint and reset take true or false");
  }
  return std::nullopt;
}

absl::Status ReadCheckpointMessage(const Incoming& message,
                                   const std::shared_ptr<MemoryBudget>& budget, v1::Open& open) {
  const absl::StatusOr<JsonObject> parsed = ParseJsonObject(message.bytes(), budget);
  if (absl::IsResourceExhausted(parsed.status())) return parsed.status();
  const auto decodes = [&](const char* key, std::string* out) {
    const auto found = parsed->value.find(key);
    return found == parsed->value.end() ||
           (found->is_string() && absl::Base64Unescape(found->get_ref<const std::string&>(), out));
  };
  v1::Resume& resume = *open.mutable_resume();
  if (!parsed.ok() || !decodes("checkpoint", open.mutable_checkpoint()) ||
      !decodes("origin", resume.mutable_origin()) || open.checkpoint().empty()) {
    return absl::InvalidArgumentError(
        R"(with resume=true, the first message must be a {"checkpoint": ...} that a server has sent)");
  }
  resume.set_accept(v1::ACCEPT_SAME_WEIGHTS);
  if (const auto next = parsed->value.find("next_answer"); next != parsed->value.end()) {
    if (!next->is_number_unsigned())
      return absl::InvalidArgumentError("next_answer must be a count");
    resume.set_accept(v1::ACCEPT_UPDATE);
    resume.set_next_answer(next->get<uint64_t>());
  }
  // As from a client library, which keeps only the checkpoint itself.
  if (resume.origin().empty()) open.clear_resume();
  return CheckKeys(parsed->value,
                   {"checkpoint", "origin", "next_sequence", "notice", "next_answer"});
}

std::string ResultMessage(std::span<const JsonOutput> outputs, const Answer& answer) {
  constexpr size_t kUsualBytes = 200;
  std::string text;
  text.reserve(kUsualBytes);
  absl::StrAppend(&text, R"({"sequence":)", answer.sequence, R"(,"position":)", answer.position,
                  R"(,"count":)", answer.count);
  if (answer.update) {
    text.append(R"(,"update":")").append(kOnUpdateNames[static_cast<size_t>(*answer.update)]) +=
        '"';
  }
  text += R"(,"outputs":{)";
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorView* tensor = answer.outputs.empty() ? nullptr : &answer.outputs[i];
    text.append(i > 0 ? "," : "").append(outputs[i].key);
    if (outputs[i].content == Content::kAudio) {
      absl::StrAppend(&text, tensor != nullptr ? ElementCount(tensor->shape) : 0);
      continue;
    }
    text += '[';
    if (tensor != nullptr) AppendListItems(outputs[i], *tensor, text);
    text += ']';
  }
  text += "}}";
  return text;
}

std::string CheckpointMessage(const ServedModel& model, uint64_t next_sequence,
                              std::string_view checkpoint, const std::string& notice) {
  return absl::StrCat(R"({"checkpoint":")",
                      absl::Base64Escape({checkpoint.data(), checkpoint.size()}), R"(","origin":")",
                      absl::Base64Escape(model.written_origin), R"(","next_sequence":)",
                      next_sequence, notice.empty() ? "" : R"(,"notice":)" + JsonText(notice), "}");
}

}  // namespace runnel

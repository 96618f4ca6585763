#include "server/triton/rest_messages.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <array>
#include <string>
#include <utility>

#include "formats/file.h"
#include "formats/json.h"
#include "formats/json_array.h"
#include "pipeline/inputs.h"
#include "server/triton/wire.h"
#include "server/web/json_input.h"

namespace runnel::triton {
namespace {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

constexpr char kJsonLength[] = "Inference-Header-Content-Length";
constexpr char kBinarySize[] = "binary_data_size";

// The readers below throw this, as the library does for a value of the wrong type.
struct Unfit {
  absl::Status why;
};

template <typename... Why>
[[noreturn]] void Reject(const Why&... why) {
  throw Unfit{absl::InvalidArgumentError(absl::StrCat(why...))};
}

// Null if it is missing. `kind` is as the library names it, such as "string".
const nlohmann::json* Member(const nlohmann::json& object, const char* key, std::string_view kind) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return nullptr;
  if (found->type_name() != kind) {
    Reject("'", key, "' is of type ", found->type_name(), "; expected ", std::string(kind));
  }
  return &*found;
}

const nlohmann::json& Required(const nlohmann::json& object, const char* key, const char* kind) {
  const nlohmann::json* member = Member(object, key, kind);
  if (member == nullptr) Reject("a tensor has no '", key, "'");
  return *member;
}

void ReadParameters(const nlohmann::json& owner, Parameters& parameters) {
  const nlohmann::json* given = Member(owner, "parameters", "object");
  if (given == nullptr) return;
  for (const auto& each : given->items()) {
    const nlohmann::json& value = each.value();
    inference::InferParameter& parameter = parameters[each.key()];
    if (value.is_boolean()) {
      parameter.set_bool_param(value.get<bool>());
    } else if (value.is_string()) {
      parameter.set_string_param(value.get<std::string>());
    } else if (value.is_number_unsigned()) {
      parameter.set_uint64_param(value.get<uint64_t>());
    } else if (value.is_number_integer()) {
      parameter.set_int64_param(value.get<int64_t>());
    } else if (value.is_number()) {
      parameter.set_double_param(value.get<double>());
    } else {
      Reject("parameter ", Quoted(each.key()), " must be a string, a number, true or false");
    }
  }
}

// Takes its share off the front of `binary`.
void ReadInput(const nlohmann::json& given, std::string_view& binary,
               inference::ModelInferRequest& request) {
  auto& input = *request.add_inputs();
  std::string& bytes = *request.add_raw_input_contents();
  input.set_name(Required(given, "name", "string").get<std::string>());
  input.set_datatype(Required(given, "datatype", "string").get<std::string>());
  ReadParameters(given, *input.mutable_parameters());
  for (const nlohmann::json& size : Required(given, "shape", "array")) {
    if (!size.is_number_integer())
      Reject("the shape of ", Quoted(input.name()), " must be integers");
    input.add_shape(size.get<int64_t>());
  }
  if (const auto size = input.parameters().find(kBinarySize); size != input.parameters().end()) {
    if (!size->second.has_uint64_param() || size->second.uint64_param() > binary.size()) {
      Reject("the ", kBinarySize, " of ", Quoted(input.name()), " must be a count within the ",
             binary.size(), " bytes that are left after the JSON");
    }
    bytes = binary.substr(0, size->second.uint64_param());
    binary.remove_prefix(bytes.size());
    return;
  }
  // Inference refuses these two, and words why.
  const std::optional<DataType> type = TypeFromWire(input.datatype());
  if (!type || input.parameters().contains("shared_memory_region")) return;
  const auto tensor = ReadJsonTensor(Required(given, "data", "array"), *type, input.name());
  if (!tensor.ok()) throw Unfit{tensor.status()};
  bytes = AsText(tensor->bytes);
}

void ReadObject(const nlohmann::json& given, std::string_view binary,
                inference::ModelInferRequest& request) {
  if (const auto* id = Member(given, "id", "string")) request.set_id(id->get<std::string>());
  ReadParameters(given, *request.mutable_parameters());
  if (const auto* inputs = Member(given, "inputs", "array")) {
    for (const nlohmann::json& input : *inputs) ReadInput(input, binary, request);
  }
  if (!binary.empty()) Reject(binary.size(), " bytes after the JSON belong to no input");
  if (const auto* outputs = Member(given, "outputs", "array")) {
    for (const nlohmann::json& each : *outputs) {
      auto& output = *request.add_outputs();
      output.set_name(Required(each, "name", "string").get<std::string>());
      ReadParameters(each, *output.mutable_parameters());
    }
  }
}

bool IsSet(const Parameters& parameters, const char* name, bool otherwise) {
  const auto found = parameters.find(name);
  return found != parameters.end() ? found->second.bool_param() : otherwise;
}

void AppendData(const std::string& datatype, const std::string& bytes, std::string& text) {
  const DataType type = *TypeFromWire(datatype);
  const std::array shape = {static_cast<int64_t>(bytes.size() / ByteSize(type))};
  std::string list;
  AppendJsonArray({type, shape, std::as_bytes(std::span(bytes))}, list);
  if (type == DataType::kBool) absl::StrReplaceAll({{"0", "false"}, {"1", "true"}}, &list);
  text += list;
}

}  // namespace

absl::Status ReadRestRequest(std::string_view body, std::string_view json_length,
                             const std::shared_ptr<MemoryBudget>& budget,
                             inference::ModelInferRequest& request) {
  size_t length = body.size();
  if (!json_length.empty() && (!absl::SimpleAtoi(std::string(json_length), &length) ||
                               length == 0 || length > body.size())) {
    return absl::InvalidArgumentError(absl::StrCat(kJsonLength, " is ", Quoted(json_length),
                                                   "; expected the length of the body's JSON"));
  }
  const absl::StatusOr<JsonObject> given = ParseJsonObject(body.substr(0, length), budget);
  if (!given.ok()) return given.status();
  try {
    ReadObject(given->value, body.substr(length), request);
  } catch (const Unfit& unfit) {
    return unfit.why;
  }
  return absl::OkStatus();
}

HttpResponse RestResponse(const inference::ModelInferRequest& request,
                          const inference::ModelInferResponse& response) {
  Json head = {{"model_name", response.model_name()}, {"model_version", response.model_version()}};
  if (!response.id().empty()) head["id"] = response.id();
  for (const auto& each : response.parameters()) {
    const inference::InferParameter& value = each.second;
    head["parameters"][each.first] =
        value.has_string_param() ? Json(value.string_param()) : Json(value.int64_param());
  }
  std::string text = JsonText(head);
  text.back() = ',';
  text += R"("outputs":[)";
  const bool all_binary = IsSet(request.parameters(), "binary_data_output", false);
  std::vector<const std::string*> binary;
  for (int i = 0; i < response.outputs_size(); ++i) {
    const auto& output = response.outputs(i);
    const std::string& bytes = response.raw_output_contents(i);
    absl::StrAppend(&text, i > 0 ? "," : "", R"({"name":)", JsonText(output.name()),
                    R"(,"datatype":")", output.datatype(), R"(","shape":[)",
                    absl::StrJoin(output.shape(), ","), "],");
    if (i < request.outputs_size()
            ? IsSet(request.outputs(i).parameters(), "binary_data", all_binary)
            : all_binary) {
      absl::StrAppend(&text, R"("parameters":{")", kBinarySize, R"(":)", bytes.size(), "}");
      binary.push_back(&bytes);
    } else {
      AppendData(output.datatype(), bytes, text += R"("data":)");
    }
    text += '}';
  }
  text += "]}";
  if (binary.empty()) return {.body = std::move(text)};
  HttpFields headers = {{kJsonLength, absl::StrCat(text.size())}};
  for (const std::string* bytes : binary) text += *bytes;
  return {.content_type = "application/octet-stream",
          .body = std::move(text),
          .headers = std::move(headers)};
}

}  // namespace runnel::triton

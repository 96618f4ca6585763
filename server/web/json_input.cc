#include "server/web/json_input.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "formats/array.h"
#include "pipeline/inputs.h"
#include "server/rpc/call_load.h"

namespace runnel {
namespace {

// The most that the library takes for a value, with the growth of the list that holds it.
constexpr int64_t kBytesForValue = 128;

struct JsonExtent {
  int64_t depth = 0;
  int64_t values = 0;
};

// The library has no limits of its own, and cannot be stopped for lack of memory.
JsonExtent ExtentOf(std::string_view text) {
  JsonExtent extent;
  int64_t depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') quoted = !quoted;
    if (quoted && letter == '\\') ++i;
    if (quoted) continue;
    if (letter == '[' || letter == '{') extent.depth = std::max(extent.depth, ++depth);
    if (letter == ']' || letter == '}') --depth;
    if (letter == '[' || letter == ',' || letter == ':') ++extent.values;
  }
  return extent;
}

std::pair<Datum, DataType> DatumIn(const nlohmann::json& number) {
  if (number.is_boolean()) return {number.get<bool>() ? 1 : 0, DataType::kBool};
  if (number.is_number_float()) return {DatumOf(number.get<double>()), DataType::kFloat64};
  if (number.is_number_unsigned()) return {number.get<uint64_t>(), DataType::kUint64};
  return {number.get<int64_t>(), DataType::kInt64};
}

// Returns what is wrong, or else nothing.
std::string AppendElements(const nlohmann::json& nested, std::span<const int64_t> shape,
                           Tensor& tensor) {
  if (nested.is_array() == shape.empty() ||
      (nested.is_array() && std::cmp_not_equal(nested.size(), shape[0]))) {
    return "has lists of unequal lengths";
  }
  if (nested.is_array()) {
    for (const nlohmann::json& each : nested) {
      if (std::string fault = AppendElements(each, shape.subspan(1), tensor); !fault.empty()) {
        return fault;
      }
    }
    return "";
  }
  if (!nested.is_number() && !nested.is_boolean()) {
    return absl::StrCat("holds a JSON ", nested.type_name(), "; expected numbers");
  }
  const auto [datum, type] = DatumIn(nested);
  if (!IsFloat(tensor.type) && !Holds(tensor.type, datum, type)) {
    return absl::StrCat("holds ", nested.dump(), ", which is no ",
                        std::string(TypeName(tensor.type)));
  }
  const size_t at = tensor.bytes.size();
  tensor.bytes.resize(at + ByteSize(tensor.type));
  WriteDatum(CastDatum(datum, type, tensor.type), tensor.type, &tensor.bytes[at]);
  return "";
}

}  // namespace

absl::StatusOr<JsonObject> ParseJsonObject(std::string_view text,
                                           const std::shared_ptr<MemoryBudget>& budget) {
  const JsonExtent extent = ExtentOf(text);
  if (extent.depth > kDeepestJson) {
    return absl::OutOfRangeError(
        absl::StrCat("the JSON nests ", extent.depth, " deep; the limit is ", kDeepestJson));
  }
  JsonObject object{.charge = {budget, MemoryUse::kWorking}};
  const int64_t bytes = extent.values * kBytesForValue + 3 * std::ssize(text);
  if (bytes >= kLeastCountedBytes && !object.charge.Promise(bytes, budget->LevelFor(bytes))) {
    return budget->Refuse(Work::kCall, "this much JSON", "send less at a time, or send it binary");
  }
  try {
    object.value = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string what = error.what();
    return absl::InvalidArgumentError("the text is not JSON:" + what.substr(what.find(']') + 1));
  }
  if (object.value.is_object()) return object;
  return absl::InvalidArgumentError(
      absl::StrCat("the JSON is of type ", object.value.type_name(), "; expected an object"));
}

absl::Status CheckKeys(const nlohmann::json& object, std::initializer_list<const char*> known) {
  for (const auto& each : object.items()) {
    if (std::find(known.begin(), known.end(), each.key()) != known.end()) continue;
    return absl::InvalidArgumentError(absl::StrCat("unexpected key ", Quoted(each.key()),
                                                   "; expected ", absl::StrJoin(known, ", ")));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ReadJsonTensor(const nlohmann::json& nested, DataType type,
                                      std::string_view name) {
  Tensor tensor{.type = type};
  for (const nlohmann::json* list = &nested; list->is_array(); list = &list->front()) {
    tensor.shape.push_back(static_cast<int64_t>(list->size()));
    if (list->empty()) break;
  }
  const std::string fault = AppendElements(nested, tensor.shape, tensor);
  if (fault.empty()) return tensor;
  return absl::InvalidArgumentError(absl::StrCat("input ", Quoted(name), " ", fault));
}

}  // namespace runnel

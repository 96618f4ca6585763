#include "server/web/json_outputs.h"

#include <algorithm>

#include "formats/file.h"
#include "formats/json.h"
#include "formats/json_array.h"

namespace runnel {

std::vector<JsonOutput> JsonOutputsOf(const ServedModel& model) {
  std::vector<JsonOutput> outputs;
  for (const TensorInfo& output : DescriptionOf(model).outputs) {
    outputs.push_back({JsonText(output.name) + ":", output.content});
  }
  return outputs;
}

void AppendListItems(const JsonOutput& output, const TensorView& tensor, std::string& text) {
  const int64_t items = tensor.shape.empty() ? 1 : tensor.shape[0];
  if (items == 0) return;
  if (output.content == Content::kEvents) {
    if (text.back() != '[') text += ',';
    const std::string_view lines = AsText(tensor.bytes);
    std::ranges::replace_copy(lines.substr(0, lines.size() - 1), std::back_inserter(text), '\n',
                              ',');
    return;
  }
  const size_t size = tensor.bytes.size() / items;
  const auto shape = tensor.shape.subspan(tensor.shape.empty() ? 0 : 1);
  for (int64_t i = 0; i < items; ++i) {
    if (text.back() != '[') text += ',';
    AppendJsonArray({tensor.type, shape, tensor.bytes.subspan(i * size, size)}, text);
  }
}

}  // namespace runnel

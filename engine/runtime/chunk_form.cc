#include "engine/runtime/chunk_form.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

namespace runnel {

absl::Status CheckTensor(const char* kind, const std::string& name, DataType type,
                         const Shape& shape, const TensorView& given) {
  const auto invalid = [&](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(kind, " '", name, "' has ", parts...));
  };
  if (given.type != type) {
    return invalid("type ", std::string(TypeName(given.type)), "; expected ",
                   std::string(TypeName(type)));
  }
  const auto allows = [](int64_t expected, int64_t size) {
    return size >= 0 && (expected == kAnySize || expected == size);
  };
  if (!std::ranges::equal(shape, given.shape, allows)) {
    return invalid("shape ", ShapeText(given.shape), "; expected ", ShapeText(shape));
  }
  const int64_t bytes =
      ElementCount(std::array{ElementCount(given.shape), static_cast<int64_t>(ByteSize(type))});
  if (std::ssize(given.bytes) != bytes) {
    return invalid(given.bytes.size(), " bytes; expected ", bytes, " for ",
                   std::string(TypeName(type)), " ", ShapeText(given.shape));
  }
  return absl::OkStatus();
}

absl::Status CheckInputs(const ModelInfo& info, const ModelLimits& limits,
                         std::span<const TensorView> inputs) {
  if (inputs.size() != info.inputs.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the chunk has ", inputs.size(), " inputs; expected ", info.inputs.size()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec& spec = info.inputs[i];
    if (spec.unused) continue;
    absl::Status status = CheckTensor("input", spec.name, spec.type, spec.shape, inputs[i]);
    if (!status.ok()) return status;
    // An empty tensor's other axes still set the size of what is computed from it.
    int64_t extent = 1;
    for (const int64_t size : inputs[i].shape) {
      extent = ElementCount(std::array{extent, std::max<int64_t>(size, 1)});
    }
    if (extent > limits.chunk_elements) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "input '", spec.name, "' has shape ", ShapeText(inputs[i].shape), ", past the limit of ",
          limits.chunk_elements, " elements in a chunk; send shorter chunks"));
    }
  }
  return absl::OkStatus();
}

ChunkForm FormOf(const ModelInfo& info, std::span<const TensorView> inputs) {
  ChunkForm form;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorView& input = inputs[i];
    form.push_back(info.inputs[i].unused
                       ? InputForm{.unused = true}
                       : InputForm{.type = input.type,
                                   .shape = {input.shape.begin(), input.shape.end()},
                                   .byte_count = input.bytes.size()});
  }
  return form;
}

bool Matches(const ChunkForm& form, std::span<const TensorView> inputs) {
  return std::ranges::equal(form, inputs, [](const InputForm& known, const TensorView& input) {
    return known.unused || (known.byte_count == input.bytes.size() && known.type == input.type &&
                            std::ranges::equal(known.shape, input.shape) &&
                            (!known.value || std::ranges::equal(*known.value, input.bytes)));
  });
}

}  // namespace runnel

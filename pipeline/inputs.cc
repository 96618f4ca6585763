#include "pipeline/inputs.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

namespace runnel {

std::optional<size_t> FindTensor(std::span<const TensorSpec> specs, std::string_view name) {
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found == specs.end()) return std::nullopt;
  return found - specs.begin();
}

std::string TensorNames(std::span<const TensorSpec> specs) {
  return absl::StrJoin(specs, ", ", [](std::string* out, const TensorSpec& spec) {
    out->append(Quoted(spec.name));
  });
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 200;
  return absl::StrCat("'", absl::CHexEscape({text.data(), std::min(text.size(), kLongest)}),
                      text.size() > kLongest ? "...'" : "'");
}

absl::Status MissingInput(const TensorSpec& spec) {
  return absl::InvalidArgumentError(
      absl::StrCat("input ", Quoted(spec.name), " is missing; expected ",
                   std::string(TypeName(spec.type)), " ", ShapeText(spec.shape)));
}

absl::Status ResultsTooLarge(int64_t max_bytes) {
  return absl::OutOfRangeError(absl::StrCat("this chunk's results pass the limit of ", max_bytes,
                                            " bytes; send shorter chunks"));
}

absl::Status NotFinite(std::string_view output) {
  return absl::InvalidArgumentError(
      absl::StrCat("this chunk makes output ", Quoted(output), " NaN or infinite"));
}

absl::Status MatchInputs(std::span<const TensorSpec> specs, std::span<const NamedTensor> given,
                         std::vector<const TensorView*>& matched) {
  if (given.size() > specs.size() && given.front().name.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("got ", given.size(), " inputs; expected ", TensorNames(specs)));
  }
  matched.assign(specs.size(), nullptr);
  for (size_t i = 0; i < given.size(); ++i) {
    const std::string_view name = given[i].name;
    if (name.empty() != given.front().name.empty()) {
      return absl::InvalidArgumentError("some inputs have names and some do not; name them all");
    }
    const std::optional<size_t> input = name.empty() ? i : FindTensor(specs, name);
    if (!input) {
      return absl::InvalidArgumentError(
          absl::StrCat("unknown input ", Quoted(name), "; expected ", TensorNames(specs)));
    }
    if (matched[*input] != nullptr) {
      return absl::InvalidArgumentError(absl::StrCat("input ", Quoted(name), " is given twice"));
    }
    matched[*input] = &given[i].tensor;
  }
  return absl::OkStatus();
}

}  // namespace runnel

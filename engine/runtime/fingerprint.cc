#include "engine/runtime/fingerprint.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <xxhash.h>

#include <bit>
#include <set>

namespace runnel {
namespace {

// With its length in front, so that no name can pass for two.
std::string Field(const std::string& name) { return absl::StrCat(name.size(), ":", name); }

std::string ValueText(const Value& value) {
  if (!IsFloat(value.type())) return absl::StrJoin(value.ints(), ",");
  return absl::StrJoin(value.floats(), ",", [](std::string* text, float number) {
    absl::StrAppend(text, std::bit_cast<uint32_t>(number));
  });
}

std::set<std::string> WeightsLines(const std::string& file_digest, Precision precision) {
  return {absl::StrCat("file ", file_digest),
          absl::StrCat("precision ", static_cast<int>(precision))};
}

std::string DigestOfLines(const std::set<std::string>& lines) {
  const std::string text = absl::StrJoin(lines, "\n");
  const XXH128_hash_t digest = XXH3_128bits(text.data(), text.size());
  return absl::StrFormat("%016x%016x", digest.high64, digest.low64);
}

}  // namespace

std::string WeightsFingerprint(const Analysis& analysis, Precision precision) {
  return DigestOfLines(WeightsLines(analysis.model.graph->digest, precision));
}

std::string Fingerprint(const Analysis& analysis, const std::string& file_digest,
                        Precision precision) {
  std::set<std::string> lines = WeightsLines(file_digest, precision);
  for (const auto& [name, value] : analysis.model.pinned) {
    lines.insert(absl::StrCat("set ", Field(name), " ", absl::StrJoin(value.shape(), ","), " ",
                              ValueText(value)));
  }
  for (const StateSpec& state : analysis.info.state) {
    if (!state.output.empty()) {
      lines.insert(absl::StrCat("pair ", Field(state.output), Field(state.name)));
    }
  }
  if (!analysis.model.carried.empty()) lines.insert("carry");
  return DigestOfLines(lines);
}

}  // namespace runnel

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
  return absl::StrJoin(*value.AsFloats(), ",", [](std::string* text, float number) {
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

struct Variant {
  std::string file_digest;
  bool has_newer_pairs;
  bool carries_sites;
};

std::string Fingerprint(const Analysis& analysis, Precision precision, const Variant& variant) {
  std::set<std::string> lines = WeightsLines(variant.file_digest, precision);
  for (const auto& [name, value] : analysis.model.pinned) {
    lines.insert(absl::StrCat("set ", Field(name), " ", absl::StrJoin(value.shape(), ","), " ",
                              ValueText(value)));
  }
  for (const StateSpec& state : analysis.info.state) {
    if (!state.output.empty() &&
        (variant.has_newer_pairs || !analysis.newer_pairs.contains(state.name))) {
      lines.insert(absl::StrCat("pair ", Field(state.output), Field(state.name)));
    }
  }
  if (variant.carries_sites) lines.insert("carry");
  return DigestOfLines(lines);
}

}  // namespace

void SetFingerprints(Analysis& analysis, Precision precision) {
  const Graph& file = *analysis.model.graph;
  ModelInfo& info = analysis.info;
  const bool carries = !analysis.model.carried.empty();
  info.weights_fingerprint = DigestOfLines(WeightsLines(file.digest, precision));
  info.fingerprint = Fingerprint(analysis, precision, {file.digest, true, carries});

  std::set<std::string> former;
  for (const std::string& digest : {file.digest, file.former_digest}) {
    if (digest.empty()) continue;
    for (const bool has_newer_pairs : {true, false}) {
      former.insert(Fingerprint(analysis, precision, {digest, has_newer_pairs, carries}));
      if (!analysis.once_carried_no_site) continue;
      former.insert(Fingerprint(analysis, precision, {digest, has_newer_pairs, false}));
    }
    if (!info.former_state.empty()) {
      former.insert(Fingerprint(analysis, precision, {digest, false, true}));
    }
  }
  former.erase(info.fingerprint);
  info.former_fingerprints.assign(former.begin(), former.end());
}

}  // namespace runnel

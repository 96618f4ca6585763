// One stage of a pipeline's file, as the function that reads its kind sees it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/file/assembler.h"
#include "pipeline/file/section.h"
#include "pipeline/served_model.h"

namespace runnel {

inline constexpr int64_t kLongestWindowInFile = int64_t{1} << 20;
inline constexpr double kLongestSeconds = 86'400;

// What all the stages of a file share.
struct Assembly {
  Assembler assembler;
  const ModelSettings& settings;
  // Paths are relative to this.
  std::filesystem::path folder;
  int64_t sample_rate = 0;
  std::map<std::string, Wire> named;
  // Of segments: 1 within one.
  std::map<std::string, Wire> gates;
  // What the fingerprints are made of: all that changes results, and the weights alone.
  std::string identity;
  std::string weights;

  // Throws, with the names that there are.
  Wire Find(const Field& name) const;
};

// Each method throws ModelError.
struct StageEntry {
  Assembly& assembly;
  // Its kind's own keys.
  Section keys;
  std::optional<Field> from;
  std::optional<Field> gate;
  // What the stage before it gave.
  Wire before;

  Assembler& assembler() const { return assembly.assembler; }
  const SignalSpec& spec(const Wire& wire) const { return assembly.assembler.spec(wire); }
  // Its one input, of float32.
  Wire Input() const;
  // A length of time, given in seconds, as samples.
  double Samples(const std::string& key, double otherwise);
  // Unset if it has no gate. Only a kind that calls this may have one.
  std::optional<Wire> GateFor(const Wire& pace);
  // Makes a further output known, as this stage's name and `suffix`.
  void Name(const std::string& suffix, const Wire& wire) const;
  // The file that `path` names or, with a `*`, matches. The catalog watches it.
  std::string File(const Field& path) const;
  std::shared_ptr<const Model> LoadModel(const Field& path, ModelOptions options) const;
};

// Each adds a stage of its kind, and returns its output.
Wire ReadFrame(StageEntry& entry);
Wire ReadOverlapAdd(StageEntry& entry);
Wire ReadSplit(StageEntry& entry);
Wire ReadTranspose(StageEntry& entry);
Wire ReadStft(StageEntry& entry);
Wire ReadIstft(StageEntry& entry);
Wire ReadIfft(StageEntry& entry);
Wire ReadMagnitude(StageEntry& entry);
Wire ReadMask(StageEntry& entry);
Wire ReadMel(StageEntry& entry);
Wire ReadFbank(StageEntry& entry);
Wire ReadLog(StageEntry& entry);
Wire ReadScale(StageEntry& entry);
Wire ReadNormalize(StageEntry& entry);
Wire ReadModel(StageEntry& entry);
Wire ReadTransducer(StageEntry& entry);
Wire ReadSegments(StageEntry& entry);
Wire ReadThreshold(StageEntry& entry);

// The keys `lead` and `fill`.
Windowing ReadEdges(Section& keys, int64_t window, int64_t hop);

}  // namespace runnel

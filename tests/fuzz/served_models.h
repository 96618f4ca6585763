// The models that the server's fuzzers open streams on.
#pragma once

#include "pipeline/checkpoint.h"
#include "server/catalog/catalog.h"
#include "tests/support/stream_models.h"
#include "tests/support/temporary_folder.h"

namespace runnel {

// One-letter names, which a fuzzer finds at once.
inline Catalog::Models FuzzedModels() {
  const TemporaryFolder folder;
  const auto load = [&](const char* name, const std::string& onnx, const ModelSettings& settings) {
    return LoadServedModel(name, 1, folder.Write(name, onnx), settings).value();
  };
  folder.Write("sum.onnx", SummingModel({1, 4}));
  const std::string pipeline = folder.Write("p.pipeline.yaml", R"(
input: {name: x, sample_rate: 16000}
stages:
  - {name: s, stft: {window: 8, hop: 4, fill: mirror}}
  - {name: a, istft: s}
  - {name: m, model: {path: sum.onnx, hop: 4}}
  - {name: e, from: m.total, segments: {min_length: 0, min_silence: 0}}
  - {name: g, from: x, gate: e, model: {path: sum.onnx, hop: 4}}
  - {name: t, from: [m, g], threshold: {}}
outputs: [a, e, t])");
  return {LoadServedModel("p", 1, pipeline, {}).value(),
          load("s", SummingModel(), {}),
          load("g", GruModel(4, 1, kAnySize), {}),
          load("a", SummingModel({1, 4}),
               {.frames = {{"x", {4, 2}}}, .overlap_add = {{"echo", 2}}, .sample_rate = 8}),
          load("r", SummingModel({1, 2, 3}), {.frames = {{"x", {3, 2}}}}),
          load("b", BatchedSummingModel(), {})};
}

inline const Catalog& FuzzedCatalog() {
  static Catalog catalog;
  if (catalog.List().empty()) catalog.Replace(FuzzedModels());
  return catalog;
}

// Of a new stream.
inline std::string FirstCheckpoint(const ServedModel& model) {
  return WriteCheckpoint(model, NewMemory(model, 0, {}).value());
}

}  // namespace runnel

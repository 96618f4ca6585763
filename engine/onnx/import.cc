#include "engine/onnx/import.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "engine/error.h"
#include "engine/graph/baked_cells.h"
#include "engine/graph/counts.h"
#include "engine/graph/defaults.h"
#include "engine/graph/sort.h"
#include "engine/onnx/convert.h"
#include "engine/onnx/skim.h"
#include "engine/ops/fold.h"
#include "engine/ops/table.h"

namespace runnel {
namespace {

namespace fs = std::filesystem;

// Protobuf reads no message of 2 GiB or more.
void CheckFileSize(uint64_t size, int64_t memory_bytes) {
  const int64_t limit = std::min<int64_t>(memory_bytes, INT32_MAX);
  if (size > static_cast<uint64_t>(limit)) {
    throw LimitError(absl::StrCat("the file has ", size, " bytes; the limit is ", limit));
  }
}

SkimmedModel Parse(const FileReader& file) {
  constexpr std::string_view kLfsPointer = "version https://git-lfs";
  if (file.size == 0) Refuse("the file is empty; expected an ONNX model");
  std::string start(std::min(file.size, std::ssize(kLfsPointer)), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start == kLfsPointer) {
    Refuse("the file is a Git LFS pointer, not an ONNX model; fetch it with `git lfs pull`");
  }
  std::optional<SkimmedModel> model = Skim(file);
  if (!model || !model->proto.has_graph()) {
    Refuse("the file is not an ONNX model, or is cut short or damaged");
  }
  if (model->proto.graph().output().empty()) Refuse("the model has no outputs");
  return *std::move(model);
}

Exporter ExporterOf(const onnx::ModelProto& model) {
  const std::string& name = model.producer_name();
  if (name == "pytorch") return Exporter::kPyTorch;
  return name == "tf2onnx" || name == "keras2onnx" ? Exporter::kTensorFlow : Exporter::kOther;
}

// The parsed file is freed on return, before constants are folded.
Graph ReadGraph(const FileReader& file, std::optional<fs::path> model_path, int64_t memory_bytes,
                std::vector<std::string>& problems) {
  const auto [model, last_metadata] = Parse(file);
  // A new entry of metadata, such as a sample rate, changes no result, and so must not cost a model
  // its checkpoints.
  FileDigest digest(file, last_metadata);
  const auto pool = std::make_shared<WeightPool>();
  TensorReader reader(file, digest, *pool, std::move(model_path), memory_bytes);
  Graph graph = ConvertModel(model, reader, problems);
  graph.pool = pool;
  graph.digest = digest.Current();
  graph.former_digest = digest.Former();
  for (const auto& entry : model.metadata_props()) graph.metadata[entry.key()] = entry.value();
  graph.external_files.assign(reader.external_files().begin(), reader.external_files().end());
  graph.exporter = ExporterOf(model);
  return graph;
}

Graph Import(const FileReader& file, std::optional<fs::path> model_path, int64_t memory_bytes,
             const std::set<std::string>& named) {
  std::vector<std::string> problems;
  Graph graph = ReadGraph(file, std::move(model_path), memory_bytes, problems);
  for (std::string& problem : FindUnsupported(graph.body)) problems.push_back(std::move(problem));
  if (!problems.empty()) {
    Refuse("the model cannot be run:", problems.size() > 1 ? "\n  " : " ",
           absl::StrJoin(problems, "\n  "));
  }
  SortNodes(graph.body);
  CountNonZeros(graph);
  OpenDefaultedInputs(graph, named);
  MarkBakedCells(graph);
  FoldConstants(graph, memory_bytes);
  return graph;
}

}  // namespace

Graph ImportFile(const std::string& path, int64_t memory_bytes,
                 const std::set<std::string>& named) {
  std::error_code error;
  // Also refuses what is not a regular file.
  std::ignore = fs::file_size(path, error);
  if (error) Refuse("cannot read the file: ", error.message());
  const FileReader file = OpenFile(path, "the file", /*kept_open=*/true);
  CheckFileSize(file.size, memory_bytes);
  return Import(file, fs::absolute(path, error), memory_bytes, named);
}

Graph ImportBytes(std::string_view onnx, int64_t memory_bytes, const std::set<std::string>& named) {
  CheckFileSize(onnx.size(), memory_bytes);
  return Import(InMemory(std::string(onnx)), std::nullopt, memory_bytes, named);
}

}  // namespace runnel

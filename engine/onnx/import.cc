#include "engine/onnx/import.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "engine/graph/baked_cells.h"
#include "engine/graph/counts.h"
#include "engine/graph/defaults.h"
#include "engine/graph/sort.h"
#include "engine/onnx/convert.h"
#include "engine/ops/fold.h"
#include "engine/ops/table.h"
#include "engine/program/error.h"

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

onnx::ModelProto Parse(std::string_view bytes) {
  if (bytes.empty()) Refuse("the file is empty; expected an ONNX model");
  if (bytes.starts_with("version https://git-lfs")) {
    Refuse("the file is a Git LFS pointer, not an ONNX model; fetch it with `git lfs pull`");
  }
  onnx::ModelProto model;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !model.has_graph()) {
    Refuse("the file is not an ONNX model, or is cut short or damaged");
  }
  if (model.graph().output().empty()) Refuse("the model has no outputs");
  return model;
}

// Where the file's last entry of metadata lies in it. Adding one, such as a sample rate, changes no
// result, and so must not cost a model its checkpoints.
std::string_view LastMetadata(const onnx::ModelProto& model, std::string_view bytes) {
  if (model.metadata_props().empty()) return {};
  onnx::ModelProto alone;
  *alone.add_metadata_props() = *model.metadata_props().rbegin();
  const std::string entry = alone.SerializeAsString();
  const size_t start = bytes.rfind(entry);
  return start == std::string_view::npos ? std::string_view() : bytes.substr(start, entry.size());
}

Exporter ExporterOf(const onnx::ModelProto& model) {
  const std::string& name = model.producer_name();
  if (name == "pytorch") return Exporter::kPyTorch;
  return name == "tf2onnx" || name == "keras2onnx" ? Exporter::kTensorFlow : Exporter::kOther;
}

// The parsed file is freed on return, before constants are folded.
Graph ReadGraph(std::string_view bytes, std::optional<fs::path> folder, int64_t memory_bytes,
                std::vector<std::string>& problems) {
  const onnx::ModelProto model = Parse(bytes);
  TensorReader reader(bytes, LastMetadata(model, bytes), std::move(folder), memory_bytes);
  Graph graph = ConvertModel(model, reader, problems);
  graph.digest = reader.Digest();
  graph.former_digest = reader.FormerDigest();
  for (const auto& entry : model.metadata_props()) graph.metadata[entry.key()] = entry.value();
  graph.exporter = ExporterOf(model);
  return graph;
}

Graph Import(std::string_view bytes, std::optional<fs::path> folder, int64_t memory_bytes,
             const std::set<std::string>& named) {
  std::vector<std::string> problems;
  Graph graph = ReadGraph(bytes, std::move(folder), memory_bytes, problems);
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
  const uintmax_t size = fs::file_size(path, error);
  if (error) Refuse("cannot read the file: ", error.message());
  CheckFileSize(size, memory_bytes);
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    Refuse("cannot read the file: ", std::generic_category().message(errno));
  }
  return Import(bytes, fs::absolute(path, error).parent_path(), memory_bytes, named);
}

Graph ImportBytes(std::string_view onnx, int64_t memory_bytes, const std::set<std::string>& named) {
  CheckFileSize(onnx.size(), memory_bytes);
  return Import(onnx, std::nullopt, memory_bytes, named);
}

}  // namespace runnel

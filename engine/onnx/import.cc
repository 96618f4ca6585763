#include "engine/onnx/import.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "engine/graph/counts.h"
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

Graph Import(std::string_view bytes, std::optional<fs::path> folder, int64_t memory_bytes) {
  TensorReader reader(bytes, std::move(folder), memory_bytes);
  std::vector<std::string> problems;
  Graph graph = ConvertModel(Parse(bytes), reader, problems);
  for (std::string& problem : FindUnsupported(graph.body)) problems.push_back(std::move(problem));
  if (!problems.empty()) {
    Refuse("the model cannot be run:", problems.size() > 1 ? "\n  " : " ",
           absl::StrJoin(problems, "\n  "));
  }
  graph.digest = reader.Digest();
  SortNodes(graph.body);
  CountNonZeros(graph);
  FoldConstants(graph, memory_bytes);
  return graph;
}

}  // namespace

Graph ImportFile(const std::string& path, int64_t memory_bytes) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error) Refuse("cannot read the file: ", error.message());
  CheckFileSize(size, memory_bytes);
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    Refuse("cannot read the file: ", std::generic_category().message(errno));
  }
  return Import(bytes, fs::absolute(path, error).parent_path(), memory_bytes);
}

Graph ImportBytes(std::string_view onnx, int64_t memory_bytes) {
  CheckFileSize(onnx.size(), memory_bytes);
  return Import(onnx, std::nullopt, memory_bytes);
}

}  // namespace runnel

// Parses a model without the bytes of its large tensors, which stay where they are in the file.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <optional>

#include "engine/onnx/file_reader.h"

namespace runnel {

struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
};

struct SkimmedModel {
  onnx::ModelProto proto;
  // Where the last entry of metadata lies in the file. Empty if there is none.
  ByteRange last_metadata;
};

// Nothing if the file is not a ModelProto.
std::optional<SkimmedModel> Skim(const FileReader& file);

// The bytes that Skim left out of `tensor`, if any.
std::optional<FileReader> SkippedBytes(const onnx::TensorProto& tensor, const FileReader& file);

}  // namespace runnel

// Turns a file's tensors into Values, and keeps the count of memory and the digest as it goes.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "engine/onnx/digest.h"
#include "engine/onnx/file_reader.h"
#include "engine/values/value.h"
#include "engine/values/weight_pool.h"

namespace runnel {

class TensorReader {
 public:
  // `file` is the model's, whose skimmed tensors this reads. Large ones go to `pool`, and external
  // data is added to `digest`. Without a `model_path`, external data is refused.
  TensorReader(FileReader file, FileDigest& digest, WeightPool& pool,
               std::optional<std::filesystem::path> model_path, int64_t memory_bytes);

  Value Read(const onnx::TensorProto& tensor);
  Value Read(const onnx::SparseTensorProto& tensor);

  // Throws LimitError once the model has taken more than its memory.
  void Spend(int64_t count, int64_t bytes_each);
  // The locations of the external data read so far.
  const std::set<std::string>& external_files() const { return external_files_; }

 private:
  Shape ReadShape(const google::protobuf::RepeatedField<int64_t>& dims, DataType type);
  // `size` is the bytes that its shape needs.
  FileReader FindBytes(const onnx::TensorProto& tensor, DataType type, int64_t size);
  FileReader FindExternal(const onnx::TensorProto& tensor, int64_t size);

  FileReader file_;
  FileDigest& digest_;
  WeightPool& pool_;
  std::optional<std::filesystem::path> model_path_;
  int64_t memory_bytes_;
  int64_t spent_bytes_ = 0;
  std::set<std::string> external_files_;
};

}  // namespace runnel

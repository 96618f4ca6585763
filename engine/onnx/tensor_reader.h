// Turns a file's tensors into Values, and keeps the count of memory and the digest as it goes.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "engine/program/value.h"

struct XXH3_state_s;

namespace runnel {

class TensorReader {
 public:
  // `file` is the model's bytes, and `addition` the part of them that FormerDigest leaves out.
  // Without a `folder`, external data is refused.
  TensorReader(std::string_view file, std::string_view addition,
               std::optional<std::filesystem::path> folder, int64_t memory_bytes);

  Value Read(const onnx::TensorProto& tensor);
  Value Read(const onnx::SparseTensorProto& tensor);

  // Throws LimitError once the model has taken more than its memory.
  void Spend(int64_t count, int64_t bytes_each);
  // Of the file and of the external data read so far.
  std::string Digest() const;
  // Empty if there is no addition.
  std::string FormerDigest() const;

 private:
  Shape ReadShape(const google::protobuf::RepeatedField<int64_t>& dims, DataType type);
  std::string ReadExternal(const onnx::TensorProto& tensor, int64_t size);

  std::optional<std::filesystem::path> folder_;
  int64_t memory_bytes_;
  int64_t spent_bytes_ = 0;
  std::shared_ptr<XXH3_state_s> digest_;
  std::shared_ptr<XXH3_state_s> former_digest_;
};

}  // namespace runnel

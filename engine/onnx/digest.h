// A model's digest, which checkpoints hold: XXH3-128 of its file, and then of its tensors' external
// data in the order in which they are read. It must never change.
#pragma once

#include <memory>
#include <string>

#include "engine/onnx/file_reader.h"
#include "engine/onnx/skim.h"

struct XXH3_state_s;

namespace runnel {

class FileDigest {
 public:
  // `addition` is the part of the file that Former leaves out.
  FileDigest(const FileReader& file, ByteRange addition);

  void Add(const FileReader& external_data);

  // In hex. Former is empty if there is no addition.
  std::string Current() const;
  std::string Former() const;

 private:
  void Add(const OffsetReader& read, ByteRange range, bool to_former);

  std::shared_ptr<XXH3_state_s> current_;
  std::shared_ptr<XXH3_state_s> former_;
};

}  // namespace runnel

// Reads what runnel._core.encoder makes of a chunk, and copies none of its elements:
//
//   ((encoding, ((name, type, shape), ...), ...), (array or bytes, ...))
#pragma once

#include <deque>
#include <vector>

#include "pipeline/chunk.h"
#include "python/interpreter.h"

namespace runnel::python {

// Keeps alive all that its chunks view. Reused, so that a steady run allocates nothing.
class EncodedChunks {
 public:
  // Adds `count` chunks of one form. Each array holds theirs one after another.
  void Add(nb::handle encoded, size_t count = 1);
  // Lasts until the next Add or Clear.
  Chunk operator[](size_t index) const;
  size_t size() const { return places_.size(); }
  void Clear();

 private:
  struct Place {
    size_t first_tensor = 0;
    size_t tensors = 0;
    Encoding encoding = Encoding::kFloat32;
  };

  void ReadForm(nb::handle form);

  std::vector<Place> places_;
  std::vector<NamedTensor> tensors_;
  std::vector<nb::object> held_;
  // The last form, which the next chunk most likely has, and its tensors with no bytes.
  nb::object form_;
  Encoding form_encoding_ = Encoding::kFloat32;
  std::vector<NamedTensor> form_tensors_;
  std::deque<Shape> shapes_;
};

}  // namespace runnel::python

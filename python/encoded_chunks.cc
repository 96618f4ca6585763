#include "python/encoded_chunks.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/arrays.h"

namespace runnel::python {

void EncodedChunks::Add(nb::handle encoded, size_t count) {
  const auto parts = nb::cast<nb::tuple>(encoded);
  if (const nb::object form = parts[0]; !form.is(form_)) ReadForm(form);
  const auto arrays = nb::cast<nb::tuple>(parts[1]);
  const size_t first = tensors_.size();
  const size_t width = form_tensors_.size();
  tensors_.resize(first + count * width);
  for (size_t i = 0; i < width; ++i) {
    const std::span<const std::byte> bytes = BytesOf(held_.emplace_back(arrays[i]));
    NamedTensor each = form_tensors_[i];
    for (size_t row = 0; row < count; ++row) {
      each.tensor.bytes = bytes.subspan(row * (bytes.size() / count), bytes.size() / count);
      tensors_[first + row * width + i] = each;
    }
  }
  for (size_t row = 0; row < count; ++row) {
    places_.push_back({first + row * width, width, form_encoding_});
  }
}

Chunk EncodedChunks::operator[](size_t index) const {
  const Place& place = places_[index];
  return {.inputs = std::span(tensors_).subspan(place.first_tensor, place.tensors),
          .encoding = place.encoding};
}

void EncodedChunks::Clear() {
  places_.clear();
  tensors_.clear();
  held_.clear();
}

void EncodedChunks::ReadForm(nb::handle form) {
  if (places_.empty()) shapes_.clear();
  // Earlier chunks view its names.
  held_.push_back(std::move(form_));
  form_tensors_.clear();
  form_encoding_ = static_cast<Encoding>(nb::cast<int>(form[0]));
  for (const nb::handle tensor : form[1]) {
    form_tensors_.push_back({nb::cast<std::string_view>(tensor[0]),
                             {.type = static_cast<DataType>(nb::cast<int>(tensor[1])),
                              .shape = shapes_.emplace_back(nb::cast<Shape>(tensor[2]))}});
  }
  form_ = nb::borrow(form);
}

}  // namespace runnel::python

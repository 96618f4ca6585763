#include "engine/onnx/tensor_reader.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <map>

#include "engine/error.h"
#include "engine/graph/limits.h"
#include "engine/onnx/external_data.h"
#include "engine/onnx/skim.h"

namespace runnel {
namespace {

namespace fs = std::filesystem;

// Packs the low `width` bytes of each element, since ONNX keeps narrow types in wide fields.
template <class T>
std::string Pack(const google::protobuf::RepeatedField<T>& field, size_t width) {
  std::string bytes;
  bytes.reserve(field.size() * width);
  for (const T& element : field) bytes.append(reinterpret_cast<const char*>(&element), width);
  return bytes;
}

std::string PackTypedField(const onnx::TensorProto& tensor, DataType type) {
  const size_t width = ByteSize(type);
  switch (type) {
    case DataType::kFloat32:
      return Pack(tensor.float_data(), width);
    case DataType::kFloat64:
      return Pack(tensor.double_data(), width);
    case DataType::kInt64:
      return Pack(tensor.int64_data(), width);
    case DataType::kUint32:
    case DataType::kUint64:
      return Pack(tensor.uint64_data(), width);
    default:
      return Pack(tensor.int32_data(), width);
  }
}

int64_t ReadCount(const std::map<std::string, std::string>& entries, const std::string& key,
                  int64_t otherwise) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return otherwise;
  int64_t count = 0;
  if (!absl::SimpleAtoi(entry->second, &count) || count < 0) {
    Refuse("its external data has ", key, " '", entry->second, "'; expected a number of bytes");
  }
  return count;
}

// `indices` is [count], into the flattened tensor, or [count,rank].
std::vector<Datum> Densify(const Shape& shape, const Value& indices,
                           const std::vector<Datum>& values) {
  const Shape sizes = indices.rank() == 2 ? shape : Shape{ElementCount(shape)};
  if (indices.ints().size() != values.size() * sizes.size()) {
    Refuse("a sparse tensor has ", values.size(), " values but indices ",
           ShapeText(indices.shape()));
  }
  std::vector<Datum> dense(ElementCount(shape));
  auto index = indices.ints().begin();
  for (const Datum value : values) {
    int64_t offset = 0;
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size) Refuse("sparse index ", *index, " is out of range");
      offset = offset * size + *index++;
    }
    dense[offset] = value;
  }
  return dense;
}

}  // namespace

TensorReader::TensorReader(FileReader file, FileDigest& digest, WeightPool& pool,
                           std::optional<fs::path> model_path, int64_t memory_bytes)
    : file_(std::move(file)),
      digest_(digest),
      pool_(pool),
      model_path_(std::move(model_path)),
      memory_bytes_(memory_bytes) {}

Value TensorReader::Read(const onnx::TensorProto& tensor) {
  const DataType type = TypeFromCode(tensor.data_type());
  const Shape shape = ReadShape(tensor.dims(), type);
  const auto size = static_cast<int64_t>(ElementCount(shape) * ByteSize(type));
  const FileReader bytes = FindBytes(tensor, type, size);
  if (bytes.size != size) {
    Refuse("it holds ", bytes.size, " bytes, but its shape ", ShapeText(shape), " needs ", size);
  }
  if (WeightPool::Takes(type, ElementCount(shape))) return pool_.Add(type, shape, bytes.read);
  std::vector<std::byte> copy(size);
  bytes.read(0, copy);
  return Value::FromTensor({type, shape, copy});
}

FileReader TensorReader::FindBytes(const onnx::TensorProto& tensor, DataType type, int64_t size) {
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) return FindExternal(tensor, size);
  if (!tensor.raw_data().empty()) return InMemory(tensor.raw_data());
  if (std::optional<FileReader> skipped = SkippedBytes(tensor, file_)) return *skipped;
  return InMemory(PackTypedField(tensor, type));
}

Value TensorReader::Read(const onnx::SparseTensorProto& tensor) {
  const Value values = Read(tensor.values()).Plain();
  const Value indices = Read(tensor.indices());
  const Shape shape = ReadShape(tensor.dims(), values.type());
  // It is dense and plain before it joins the pool.
  Spend(ElementCount(shape), sizeof(Datum));
  return Value::FromData(shape, Densify(shape, indices, values.AsData(values.type())),
                         values.type());
}

void TensorReader::Spend(int64_t count, int64_t bytes_each) {
  if (count > (memory_bytes_ - spent_bytes_) / bytes_each) {
    throw LimitError(
        absl::StrCat("the model needs more than its memory limit of ", memory_bytes_, " bytes"));
  }
  spent_bytes_ += count * bytes_each;
}

Shape TensorReader::ReadShape(const google::protobuf::RepeatedField<int64_t>& dims, DataType type) {
  Shape shape(dims.begin(), dims.end());
  CheckShape(shape);
  const int64_t count = ElementCount(shape);
  Spend(count, WeightPool::Takes(type, count) || IsFloat(type) ? ByteSize(type) : sizeof(int64_t));
  return shape;
}

FileReader TensorReader::FindExternal(const onnx::TensorProto& tensor, int64_t size) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  const std::string& location = entries["location"];
  if (!model_path_) Refuse("external data '", location, "' can be read only for a model in a file");
  if (const int64_t length = ReadCount(entries, "length", size); length != size && length != 0) {
    Refuse("its external data has ", length, " bytes, but its shape needs ", size);
  }
  const int64_t offset = ReadCount(entries, "offset", 0);
  const std::string name = absl::StrCat("external data '", location, "'");
  const FileReader file =
      OpenFile(LocateExternalData(*model_path_, location), name, /*kept_open=*/false);
  if (size > 0 && size > file.size - offset) {
    Refuse("cannot read ", size, " bytes at offset ", offset, " of ", name);
  }
  external_files_.insert(location);
  FileReader bytes{size, From(file.read, offset)};
  digest_.Add(bytes);
  return bytes;
}

}  // namespace runnel

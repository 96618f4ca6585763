#include "engine/onnx/skim.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <exception>
#include <new>
#include <string>
#include <tuple>

namespace runnel {
namespace {

namespace io = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;

// A shorter field is copied, whatever it holds.
constexpr int kShortestSkipped = 4096;

enum class Message : uint8_t { kModel, kFunction, kGraph, kNode, kAttribute, kTensor, kElements };

// The fields that lead from a model to the elements of its tensors.
std::optional<Message> MessageIn(Message outer, int field) {
  struct Link {
    Message outer;
    int field;
    Message inner;
  };
  using enum Message;
  static constexpr std::array<Link, 10> kLinks = {{
      {kModel, onnx::ModelProto::kGraphFieldNumber, kGraph},
      {kModel, onnx::ModelProto::kFunctionsFieldNumber, kFunction},
      {kFunction, onnx::FunctionProto::kNodeFieldNumber, kNode},
      {kGraph, onnx::GraphProto::kNodeFieldNumber, kNode},
      {kGraph, onnx::GraphProto::kInitializerFieldNumber, kTensor},
      {kNode, onnx::NodeProto::kAttributeFieldNumber, kAttribute},
      {kAttribute, onnx::AttributeProto::kGFieldNumber, kGraph},
      {kAttribute, onnx::AttributeProto::kTFieldNumber, kTensor},
      {kTensor, onnx::TensorProto::kRawDataFieldNumber, kElements},
      // Packed floats are raw bytes too.
      {kTensor, onnx::TensorProto::kFloatDataFieldNumber, kElements},
  }};
  for (const Link& link : kLinks) {
    if (link.outer == outer && link.field == field) return link.inner;
  }
  return std::nullopt;
}

class FileStream final : public io::CopyingInputStream {
 public:
  explicit FileStream(const FileReader& file) : file_(file) {}

  int Read(void* buffer, int size) override {
    const int64_t offset = position_;
    const int count = Skip(size);
    file_.read(offset, {static_cast<std::byte*>(buffer), static_cast<size_t>(count)});
    return count;
  }
  int Skip(int count) override {
    count = static_cast<int>(std::min<int64_t>(count, file_.size - position_));
    position_ += count;
    return count;
  }

 private:
  const FileReader& file_;
  int64_t position_ = 0;
};

// A CodedOutputStream does not survive an exception from its sink, so this one keeps it for later.
class StringSink final : public io::CopyingOutputStream {
 public:
  explicit StringSink(std::string& bytes) : bytes_(bytes) {}

  bool Write(const void* buffer, int size) override {
    try {
      bytes_.append(static_cast<const char*>(buffer), size);
    } catch (const std::bad_alloc&) {
      failure_ = std::current_exception();
    }
    return failure_ == nullptr;
  }
  void ThrowIfFailed() const {
    if (failure_ != nullptr) std::rethrow_exception(failure_);
  }

 private:
  std::string& bytes_;
  std::exception_ptr failure_;
};

class Skimmer {
 public:
  explicit Skimmer(const FileReader& file) : stream_(file), buffered_(&stream_), in_(&buffered_) {
    std::ignore = in_.PushLimit(static_cast<int>(file.size));
  }

  // Up to the stream's limit. False if the bytes are not a message.
  bool CopyMessage(Message message, std::string& copy) {
    StringSink sink(copy);
    const bool is_message = CopyFields(message, sink);
    sink.ThrowIfFailed();
    return is_message;
  }

  ByteRange last_metadata() const { return last_metadata_; }

 private:
  bool CopyFields(Message message, StringSink& sink) {
    io::CopyingOutputStreamAdaptor buffered(&sink);
    io::CodedOutputStream out(&buffered);
    while (in_.BytesUntilLimit() > 0) {
      const int begin = in_.CurrentPosition();
      const uint32_t tag = in_.ReadTag();
      const int field = Wire::GetTagFieldNumber(tag);
      const bool has_length = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
      const std::optional<Message> inner = has_length ? MessageIn(message, field) : std::nullopt;
      if (!(inner ? CopyField(*inner, field, out) : Wire::SkipField(&in_, tag, &out))) return false;
      if (message == Message::kModel && field == onnx::ModelProto::kMetadataPropsFieldNumber) {
        last_metadata_ = {begin, in_.CurrentPosition()};
      }
    }
    return true;
  }

  // A field that holds `message`, after its tag. Elements become a `segment`, which ONNX has for
  // tensors that are stored in pieces, and which says here where they are in the file.
  bool CopyField(Message message, int field, io::CodedOutputStream& out) {
    int length = 0;
    if (!in_.ReadVarintSizeAsInt(&length) || length > in_.BytesUntilLimit()) return false;
    std::string bytes;
    if (length < kShortestSkipped) {
      if (!in_.ReadString(&bytes, length)) return false;
    } else if (message == Message::kElements) {
      onnx::TensorProto::Segment segment;
      segment.set_begin(in_.CurrentPosition());
      segment.set_end(segment.begin() + length);
      if (!in_.Skip(length)) return false;
      field = onnx::TensorProto::kSegmentFieldNumber;
      bytes = segment.SerializeAsString();
    } else {
      const auto [limit, levels_left] = in_.IncrementRecursionDepthAndPushLimit(length);
      if (levels_left < 0 || !CopyMessage(message, bytes)) return false;
      std::ignore = in_.DecrementRecursionDepthAndPopLimit(limit);
    }
    Wire::WriteBytes(field, bytes, &out);
    return true;
  }

  FileStream stream_;
  io::CopyingInputStreamAdaptor buffered_;
  io::CodedInputStream in_;
  ByteRange last_metadata_;
};

}  // namespace

std::optional<SkimmedModel> Skim(const FileReader& file) {
  Skimmer skimmer(file);
  std::string bytes;
  SkimmedModel model;
  if (!skimmer.CopyMessage(Message::kModel, bytes) || !model.proto.ParseFromString(bytes)) {
    return std::nullopt;
  }
  model.last_metadata = skimmer.last_metadata();
  return model;
}

std::optional<FileReader> SkippedBytes(const onnx::TensorProto& tensor, const FileReader& file) {
  const int64_t begin = tensor.segment().begin();
  const int64_t end = tensor.segment().end();
  // A `segment` of the file's own starts at 0 if the tensor is whole.
  if (begin <= 0 || end <= begin || end > file.size) return std::nullopt;
  return FileReader{end - begin, From(file.read, begin)};
}

}  // namespace runnel

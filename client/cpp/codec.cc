#include "client/cpp/codec.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "client/cpp/wire.h"

namespace runnel::client {
namespace {

// The engine's ByteSize, which a program that links only the client does not have.
int64_t WireBytes(DataType type) {
  using enum DataType;
  if (type == kUint8 || type == kInt8 || type == kBool) return 1;
  if (type == kUint16 || type == kInt16 || type == kFloat16 || type == kBFloat16) return 2;
  return type == kInt64 || type == kUint64 || type == kFloat64 ? 8 : 4;
}

bool HoldsSamples(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kInt16 || type == DataType::kUint8;
}

bool FillsItsShape(const v1::Tensor& tensor) {
  int64_t bytes = WireBytes(static_cast<DataType>(tensor.type()));
  for (const int64_t size : tensor.shape()) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return false;
  }
  return bytes == std::ssize(tensor.data());
}

Tensor CopyOf(const v1::Tensor& tensor) {
  const auto bytes = std::as_bytes(std::span(tensor.data()));
  return {static_cast<DataType>(tensor.type()),
          {tensor.shape().begin(), tensor.shape().end()},
          {bytes.begin(), bytes.end()}};
}

// Returns where each was before.
std::vector<int> Arrange(std::vector<TensorInfo>& tensors, const std::vector<TensorInfo>& known) {
  std::vector<int> places(tensors.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, {}, [&](int place) {
    return std::ranges::find(known, tensors[place].name, &TensorInfo::name) - known.begin();
  });
  std::vector<TensorInfo> arranged;
  arranged.reserve(places.size());
  for (const int place : places) arranged.push_back(std::move(tensors[place]));
  tensors = std::move(arranged);
  return places;
}

}  // namespace

Codec::Codec(const v1::Model& model, const ModelDescription* known)
    : identity_(model.SerializeAsString()) {
  ModelDescription description = FromWire(model);
  const ModelDescription order = known != nullptr ? *known : description;
  Arrange(description.inputs, order.inputs);
  places_ = Arrange(description.outputs, order.outputs);
  for (const TensorInfo& input : description.inputs) {
    framed_ = framed_ || input.hop != 0;
    sizes_known_ = sizes_known_ && std::ranges::count(input.shape, kAnySize) == 0;
  }
  // A pipeline's input is framed, but each of its results is whole.
  if (description.is_pipeline()) {
    framed_ = false;
    sizes_known_ = true;
  }
  model_ = std::make_shared<const ModelDescription>(std::move(description));
}

bool Codec::Matches(const v1::Tensor& tensor, const TensorInfo& info, int64_t count) const {
  const auto type = static_cast<DataType>(tensor.type());
  if (info.content == Content::kAudio ? !HoldsSamples(type) : type != info.type) return false;
  std::span<const int64_t> shape(tensor.shape().data(), tensor.shape().size());
  if (!FillsItsShape(tensor)) return false;
  if (framed_) {
    if (shape.empty() || shape[0] != count) return false;
    shape = shape.subspan(1);
  }
  return !sizes_known_ ||
         std::ranges::equal(shape, info.shape, [](int64_t size, int64_t described) {
           return size == described || described == kAnySize;
         });
}

absl::StatusOr<Result> Codec::Read(const v1::Result& result) const {
  Result out = {.count = result.count(),
                .position = static_cast<int64_t>(result.position()),
                .update = static_cast<Update>(result.update()),
                .model = model_};
  for (const v1::Tensor& tensor : result.state()) {
    const auto info = std::ranges::find(model_->state, tensor.name(), &TensorInfo::name);
    if (info == model_->state.end() || info->type != static_cast<DataType>(tensor.type()) ||
        !FillsItsShape(tensor)) {
      return absl::DataLossError(absl::StrCat("a server sent state '", tensor.name(),
                                              "', which is not what it described"));
    }
    out.state.emplace(tensor.name(), CopyOf(tensor));
  }
  if (out.count == 0) return out;
  if (result.outputs_size() != std::ssize(places_)) {
    return absl::DataLossError(absl::StrCat("a server sent ", result.outputs_size(),
                                            " outputs, but it described ", places_.size()));
  }
  out.outputs.reserve(places_.size());
  for (const int place : places_) {
    const v1::Tensor& tensor = result.outputs(place);
    const TensorInfo& info = model_->outputs[out.outputs.size()];
    if (!Matches(tensor, info, out.count)) {
      return absl::DataLossError(
          absl::StrCat("a server sent output '", info.name, "' as ",
                       v1::DataType_Name(tensor.type()), " [", absl::StrJoin(tensor.shape(), ","),
                       "] in ", tensor.data().size(), " bytes, which is not what it described"));
    }
    out.outputs.push_back(CopyOf(tensor));
  }
  return out;
}

}  // namespace runnel::client

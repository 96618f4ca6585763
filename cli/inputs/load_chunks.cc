#include "cli/inputs/load_chunks.h"

#include <algorithm>
#include <random>

namespace runnel {
namespace {

constexpr size_t kDistinctChunks = 16;

// Quiet noise, or zeros where the input is not floating-point. A free axis has size 1, but a time
// axis has `rows` steps, and a framed input `rows` samples; by default, one step or one hop.
Tensor NoiseFor(const TensorInfo& input, int rows, std::minstd_rand& random) {
  Tensor tensor = {input.type, input.shape};
  if (input.time_axis && rows != 0 && tensor.shape[*input.time_axis] == kAnySize) {
    tensor.shape[*input.time_axis] = rows;
  }
  std::replace(tensor.shape.begin(), tensor.shape.end(), kAnySize, int64_t{1});
  if (input.window != 0) {
    tensor = {DataType::kFloat32, {rows != 0 ? rows : input.hop, input.channels}};
  }
  std::vector<float> values(ElementCount(tensor.shape));
  if (IsFloat(tensor.type)) {
    std::uniform_real_distribution<float> noise(0, 0.1F);
    for (float& value : values) value = noise(random);
  }
  tensor.bytes.resize(values.size() * ByteSize(tensor.type));
  FromFloats(values, tensor.type, tensor.bytes.data());
  return tensor;
}

std::vector<OwnedChunk> NoiseChunks(const ModelDescription& model, int rows) {
  std::minstd_rand random;
  std::vector<OwnedChunk> chunks(kDistinctChunks);
  for (OwnedChunk& chunk : chunks) {
    for (const TensorInfo& input : model.inputs) {
      chunk.push_back({input.name, NoiseFor(input, rows, random)});
    }
  }
  return chunks;
}

absl::StatusOr<LoadInput> ChunksFrom(InputFiles& files, const ModelDescription& model) {
  if (absl::Status status = files.Load(); !status.ok()) return status;
  const absl::StatusOr<Recording> recording = files.Open(model);
  if (!recording.ok()) return recording.status();
  std::vector<OwnedChunk> chunks;
  for (std::vector<Slice> slices; chunks.size() < kDistinctChunks;) {
    const absl::StatusOr<bool> more = recording->Read(std::ssize(chunks), slices);
    if (!more.ok()) return more.status();
    if (!*more) break;
    OwnedChunk& chunk = chunks.emplace_back();
    for (size_t i = 0; i < slices.size(); ++i) {
      const auto& [type, shape, bytes] = slices[i].first;
      chunk.push_back({recording->tracks()[i].input,
                       {type, {shape.begin(), shape.end()}, {bytes.begin(), bytes.end()}}});
    }
  }
  if (chunks.empty()) return absl::InvalidArgumentError("the input fills no whole chunk");
  return LoadInput{std::move(chunks), recording->facts().sample_rate};
}

}  // namespace

absl::StatusOr<LoadInput> LoadChunks(InputFiles& files, const ModelDescription& model) {
  const auto rows = static_cast<int>(model.is_pipeline() ? files.PieceSamples(model.sample_rate)
                                                         : files.chunk_rows());
  return files.empty() ? LoadInput{NoiseChunks(model, rows)} : ChunksFrom(files, model);
}

std::vector<client::Inputs> ViewsOf(const std::vector<OwnedChunk>& chunks) {
  std::vector<client::Inputs> views(chunks.size());
  for (size_t i = 0; i < chunks.size(); ++i) {
    for (const auto& [name, tensor] : chunks[i]) views[i].push_back({name, tensor.view()});
  }
  return views;
}

}  // namespace runnel

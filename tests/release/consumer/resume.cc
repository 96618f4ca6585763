// Sends a second of 8 kHz audio through a pipeline, and prints its second output. The stream starts
// from a checkpoint's file if there is one, and is saved there.
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "pipeline/checkpoint.h"
#include "pipeline/stream_batch.h"
#include "pipeline/stream_start.h"

int main(int /*argc*/, char** argv) {
  using namespace runnel;
  const auto model = LoadServedModel("voice", /*version=*/1, argv[1], {}).value();
  std::ifstream saved(argv[2], std::ios::binary);
  const std::string checkpoint(std::istreambuf_iterator<char>(saved), {});
  StreamMemory memory = StartingMemory(*model, {.checkpoint = checkpoint}).value();

  const std::vector<float> audio(8000, 0.25F);
  const Shape shape = {8000};
  const NamedTensor input{"audio", {DataType::kFloat32, shape, std::as_bytes(std::span(audio))}};
  StreamChunk chunk{.model = model.get(),
                    .memory = &memory,
                    .chunk = {.inputs = {&input, 1}, .sample_rate = 8000}};
  StreamBatch batch;
  batch.Run({&chunk, 1});
  if (!chunk.status.ok()) return 1;

  const TensorView& output = chunk.outputs[1];
  std::vector<float> values(ElementCount(output.shape));
  ToFloats(output.type, output.bytes.data(), values);
  for (const float value : values) std::cout << value << '\n';
  std::ofstream(argv[2], std::ios::binary) << WriteCheckpoint(*model, memory);
}

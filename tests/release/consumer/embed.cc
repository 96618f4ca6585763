// Runs the bundled model on one chunk of silence, with no server.
#include <array>
#include <iostream>

#include "engine/model.h"

int main(int /*argc*/, char** argv) {
  const auto model = runnel::Model::Load(argv[1]).value();
  const runnel::Shape shape = {1, 320};
  const std::array<float, 320> audio = {};
  const runnel::TensorView view{runnel::DataType::kFloat32, shape, std::as_bytes(std::span(audio))};
  const auto plan = model->Prepare({&view, 1}).value();

  runnel::StreamState state = model->NewState();
  float speech = 0;
  const std::array<const void*, 1> inputs = {audio.data()};
  const std::array<void*, 1> outputs = {&speech};
  runnel::Job job{plan.get(), inputs, outputs, &state};
  runnel::Runner().Run({&job, 1});
  std::cout << speech << '\n';
  return job.status.ok() ? 0 : 1;
}

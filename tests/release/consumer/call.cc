// Sends one chunk of silence to a server of the bundled model.
#include <array>
#include <iostream>

#include "client/cpp/client.h"

int main(int /*argc*/, char** argv) {
  const auto client = runnel::client::Client::Connect({.addresses = {argv[1]}}).value();
  auto stream = client.Open({.model = "vad"}).value();
  const runnel::Shape shape = {1, 320};
  const std::array<float, 320> audio = {};
  const auto result = stream.Process({{.tensor = runnel::client::View(audio, shape)}}).value();
  std::cout << result.floats()[0] << '\n';
}
